"""Data augmentation that simulates drift, so that the projector generalises to later sittings."""

import numpy as np

from model.arrays import Floats
from model.features import compute_log_durations, invert_log_durations

# Each SIGMA is a standard deviation of log durations, so 0.1 is about 10%.
TIMING_SIGMA = 0.07
HOLD_SIGMA = 0.06
PACE_SIGMA = 0.1
MEAN_LOG_SPEEDUP = 0.05
PRACTICE_EFFECT = 0.6  # mean fraction of a slow gap's excess that practice removes


def augment_with_drift(durations_ms: Floats, rng: np.random.Generator) -> Floats:
    """Return the (n, 2K - 1) `durations_ms` with random drift applied to each row."""
    logs = compute_log_durations(durations_ms)
    holds, gaps = logs[:, 0::2], logs[:, 1::2]
    row_shape = (len(logs), 1)
    excess = np.maximum(gaps - np.quantile(gaps, 0.25, axis=1, keepdims=True), 0)
    gaps -= 2 * PRACTICE_EFFECT * rng.random(row_shape) * rng.random(gaps.shape) * excess
    gaps += rng.normal(-MEAN_LOG_SPEEDUP, PACE_SIGMA, row_shape)
    holds += rng.normal(0, HOLD_SIGMA, row_shape)
    logs += 2 * rng.random(row_shape) * rng.normal(0, TIMING_SIGMA, logs.shape)
    return invert_log_durations(logs)
