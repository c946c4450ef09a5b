"""Evidence from the step of the clock on which a keyboard reports its events, say every 8 ms.

It is evidence about the device and not the person. So a mismatch adds a capped penalty and a match
earns nothing: an impostor at the user's own keyboard does no better than the false match rate.
"""

import math
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats
from model.quantisation import (
    CANDIDATE_BINS,
    FREQUENCIES_KHZ,
    MAX_DURATION_MS,
    compute_regularities,
)

# Regularity is the mean cosine of the durations' phases: 1 if all are multiples of the step.
MIN_ENROLMENT_Z_SCORE = 3.5  # of the best step's regularity; less can be chance
REGULARITY_SHRINKAGE = 0.85
# One probe is too short to search for a step, so it is tested for these common ones only.
COMMON_STEPS_MS = np.array([5.0, 8.0, 15.625], np.float32)
MAX_ABSENT_REGULARITY = 0.3
MIN_PROBE_Z_SCORE = 2.2
MAX_PENALTY = 3.0  # in log odds: a user is at another device about once in 20 logins


@dataclass(frozen=True)
class Clock:
    """The step that an enrolment keeps to best, and the common steps that it does not keep to."""

    step_ms: float
    regularity: float  # 0 if the enrolment shows no step
    absent_steps_ms: Floats
    absent_regularities: Floats

    def compute_penalties(self, probes_ms: Floats) -> Floats:
        """Return (P,) log odds, from 0 to `MAX_PENALTY`, for (P, 2K - 1) durations."""
        is_short = probes_ms < MAX_DURATION_MS
        phases = (2 * np.pi * probes_ms).astype(np.float32)
        cosines = np.cos(phases / self.absent_steps_ms[:, None, None])
        excess = ((cosines - self.absent_regularities[:, None, None]) * is_short).sum(axis=2)
        z_scores = excess.max(axis=0, initial=0) / np.sqrt(0.5 * is_short.sum(axis=1) + 0.5)
        penalties = np.minimum(np.maximum(2 * (z_scores - MIN_PROBE_Z_SCORE), 0), MAX_PENALTY)
        if not self.regularity:
            return np.asarray(penalties)

        # The likelihood ratio of wrapped Cauchy phases, against uniform ones.
        square = self.regularity**2
        ratios = (1 - square) / (1 + square - 2 * self.regularity * np.cos(phases / self.step_ms))
        likelihood = np.exp(np.minimum((np.log(ratios) * is_short).sum(axis=1), 0))
        other_device_share = math.exp(-MAX_PENALTY)
        missed = -np.log(other_device_share + (1 - other_device_share) * likelihood)
        return np.asarray(np.maximum(penalties, missed))


def estimate_clock(enrolment_ms: Floats) -> Clock:
    """Return the clock behind (N, 2K - 1) durations."""
    short_ms = enrolment_ms[(enrolment_ms >= 0) & (enrolment_ms < MAX_DURATION_MS)]
    regularities = compute_regularities(short_ms)
    best = CANDIDATE_BINS[regularities[CANDIDATE_BINS].argmax()]
    z_score = regularities[best] * math.sqrt(2 * len(short_ms))
    confidence = min(max(z_score - MIN_ENROLMENT_Z_SCORE, 0), 1)
    common = np.interp(1 / COMMON_STEPS_MS, FREQUENCIES_KHZ, regularities).astype(np.float32)
    is_absent = common < MAX_ABSENT_REGULARITY
    return Clock(
        step_ms=float(1 / FREQUENCIES_KHZ[best]),
        regularity=float(REGULARITY_SHRINKAGE * confidence * regularities[best]),
        absent_steps_ms=COMMON_STEPS_MS[is_absent],
        absent_regularities=np.maximum(common[is_absent], 0),
    )
