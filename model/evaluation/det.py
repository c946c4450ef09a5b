"""Detection error trade-off (DET) curves."""

from collections.abc import Sequence

import numpy as np

from model.arrays import Floats
from model.evaluation.rates import compute_fnmr_at_fmr
from model.evaluation.results import DetCurve

FMR_GRID = np.geomspace(0.0005, 0.5, 61)


def compute_mean_det(score_pairs: Sequence[tuple[Floats, Floats]]) -> DetCurve:
    """Return the mean FNMR at each FMR, over pairs of genuine and impostor scores.

    FMRs below the resolution of the smallest impostor set, one attempt, are omitted.
    """
    fmr = FMR_GRID[min(len(impostor) for _, impostor in score_pairs) * FMR_GRID >= 1]
    fnmr = np.mean([compute_fnmr_at_fmr(*pair, fmr) for pair in score_pairs], axis=0)
    return DetCurve(tuple(fmr.tolist()), tuple(fnmr.tolist()))
