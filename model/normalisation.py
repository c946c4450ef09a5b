"""Cohort score normalisation: maps distances to z-scores and risks, alike for every template."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from model.arrays import Floats
from model.risk import z_score_to_risk

# Lower FMRs are extrapolated: the cohort is too small to estimate their quantiles.
QUANTILE_LEVELS = (0.01, 0.08, 0.5)
Z_SCORES = np.array([NormalDist().inv_cdf(level) for level in QUANTILE_LEVELS])
MIN_QUANTILE_GAP = 1e-6
EXTRAPOLATION_RANGE = 1000.0  # no distance lies this far beyond the quantiles


def compute_cohort_quantiles(cohort_distances: Floats) -> Floats:
    """Return the quantiles of (n,) `cohort_distances` at `QUANTILE_LEVELS`.

    They are strictly increasing even with ties, which interpolation needs.
    """
    gaps = MIN_QUANTILE_GAP * np.arange(len(QUANTILE_LEVELS))
    return np.asarray(np.quantile(cohort_distances, QUANTILE_LEVELS) + gaps)


@dataclass(frozen=True)
class ScoreNormaliser:
    """The knots of an increasing piecewise-linear map from distance to the z-score of the FMR."""

    distances: Floats
    z_scores: Floats

    @classmethod
    def from_quantiles(cls, quantiles: Floats, z_offset: float = 0.0) -> ScoreNormaliser:
        """Return the map from `quantiles` to `Z_SCORES + z_offset`, extended linearly."""
        lower_span, *_, upper_span = EXTRAPOLATION_RANGE * np.diff(Z_SCORES) / np.diff(quantiles)
        lowest, highest = quantiles[0] - EXTRAPOLATION_RANGE, quantiles[-1] + EXTRAPOLATION_RANGE
        return cls(
            np.array([lowest, *quantiles, highest]),
            np.array([Z_SCORES[0] - lower_span, *Z_SCORES, Z_SCORES[-1] + upper_span]) + z_offset,
        )

    def compute_z_scores(self, distances: Floats) -> Floats:
        """Return the z-score of each distance."""
        return np.asarray(np.interp(distances, self.distances, self.z_scores))

    def compute_risks(self, distances: Floats) -> Floats:
        """Return the risk of each distance, from 0 to 100."""
        return z_score_to_risk(self.compute_z_scores(distances))
