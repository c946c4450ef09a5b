"""Detection of scripted input: timings that are too short or too regular for a human."""

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats
from model.features import compute_durations

# The fastest typists in two public data sets have median holds of 33 ms and gaps of 53 ms, and the
# most regular deviate from their own median by 6.7 ms on average.
MIN_MEDIAN_HOLD_MS = 10.0
MIN_MEDIAN_GAP_MS = 20.0
MIN_MEAN_DEVIATION_MS = 4.0


def detect_scripted_attempts(keys_ms: Floats) -> NDArray[np.bool_]:
    """Return (n,) flags for the scripted attempts among (n, K, 2) key times."""
    return detect_scripted_durations(compute_durations(keys_ms))


def detect_scripted_durations(durations_ms: Floats) -> NDArray[np.bool_]:
    """Return (n,) flags for the scripted attempts among (n, 2K - 1) durations."""
    hold_ms, hold_deviation_ms = _compute_median_and_deviation(durations_ms[:, 0::2])
    gap_ms, gap_deviation_ms = _compute_median_and_deviation(durations_ms[:, 1::2])
    is_regular = np.maximum(hold_deviation_ms, gap_deviation_ms) < MIN_MEAN_DEVIATION_MS
    return np.asarray(is_regular | (hold_ms < MIN_MEDIAN_HOLD_MS) | (gap_ms < MIN_MEDIAN_GAP_MS))


def _compute_median_and_deviation(intervals_ms: Floats) -> tuple[Floats, Floats]:
    """Return each row's upper median, and its mean absolute deviation from that."""
    # On one short row, np.median and np.mean are several times slower than these.
    count = intervals_ms.shape[1]
    median_ms = np.sort(intervals_ms, axis=1)[:, count // 2]
    return median_ms, np.abs(intervals_ms - median_ms[:, None]).sum(axis=1) / count
