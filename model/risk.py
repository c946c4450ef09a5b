"""The risk scale, from 0 to 100. Each risk stands for the FMR of a threshold set at that risk.

A z-score is the standard normal quantile of an FMR.
"""

from statistics import NormalDist

import numpy as np

from model.arrays import Floats

MIDPOINT_Z_SCORE = NormalDist().inv_cdf(0.01)  # risk 50 is an FMR of 1%


def z_score_to_risk(z_score: Floats | float) -> Floats:
    """Return the risk of each z-score. The arctangent preserves the order of extreme values."""
    return np.asarray(50 + 100 / np.pi * np.arctan(z_score - MIDPOINT_Z_SCORE), np.float64)


def risk_to_z_score(risk: float) -> float:
    """Return the z-score of `risk`."""
    return float(MIDPOINT_Z_SCORE + np.tan((risk - 50) * np.pi / 100))


def fmr_to_risk(fmr: float) -> float:
    """Return the risk below which the fraction `fmr` of unseen impostors' attempts score."""
    return float(z_score_to_risk(NormalDist().inv_cdf(fmr)))


def risk_to_fmr(risk: float) -> float:
    """Return the fraction of unseen impostors' attempts that score below `risk`."""
    return NormalDist().cdf(risk_to_z_score(risk))
