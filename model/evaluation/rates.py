"""Error rates from (n,) scores, where a higher score means more likely an impostor."""

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats
from model.verdict import Verdict


def compute_eer(genuine: Floats, impostor: Floats) -> float:
    """Return the equal error rate, interpolated between the two nearest thresholds."""
    thresholds = np.unique(np.concatenate([[-np.inf], genuine, impostor]))
    fmr = np.searchsorted(np.sort(impostor), thresholds, side="right") / len(impostor)
    fnmr = 1 - np.searchsorted(np.sort(genuine), thresholds, side="right") / len(genuine)
    return float(np.interp(0, fmr - fnmr, fmr))


def compute_fnmr_at_fmr(genuine: Floats, impostor: Floats, fmr: Floats) -> Floats:
    """Return the FNMR at the highest threshold that does not exceed each FMR (all below 1)."""
    lowest_rejected = np.sort(impostor)[(fmr * len(impostor)).astype(int)]
    accepted_counts = np.searchsorted(np.sort(genuine), lowest_rejected, side="left")
    return np.asarray(1 - accepted_counts / len(genuine))


def compute_verdict_rate(verdicts: NDArray[np.str_], verdict: Verdict) -> float:
    """Return the fraction of `verdicts` that equal `verdict`."""
    return float(np.mean(verdicts == verdict.value))
