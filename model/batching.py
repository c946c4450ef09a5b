"""Batched events: a remote desktop session delivers key events together, say every 50 ms.

Durations have shape (n, 2K - 1), in ms. An interval of 0 stands for events that are not batched.
"""

import math

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats

# A finer grid is a keyboard's clock, which `model.quantisation` handles.
MIN_INTERVAL_MS = 30
MAX_INTERVAL_MS = 125
INTERVAL_RESOLUTION_MS = 5
MAX_DURATION_MS = 1000.0  # over longer durations, the error in the interval accumulates
# Batched durations are either almost equal or an interval apart: no sorted neighbours differ by an
# amount in this range. Almost all other attempts fail this cheap test.
EXCLUDED_DIFFERENCE_RANGE_MS = (9.0, 19.0)
# Regularity is the mean cosine of the durations' phases. Fewer durations reach it by chance.
REGULARITY_DURATION_COUNTS = (5, 7, 11, 21)
MIN_REGULARITIES = (1.01, 0.99, 0.96, 0.88)
# The fractions of an interval fit about as well as the interval itself.
HARMONIC_TOLERANCE = 0.02

_FREQUENCIES_KHZ = np.linspace(1 / MAX_INTERVAL_MS, 1 / MIN_INTERVAL_MS, 1024, dtype=np.float32)
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def detect_batch_intervals(durations_ms: Floats) -> NDArray[np.int64]:
    """Return each attempt's batching interval, rounded to `INTERVAL_RESOLUTION_MS`, or 0."""
    sorted_ms = np.sort(durations_ms, axis=1)
    differences_ms = sorted_ms[:, 1:] - sorted_ms[:, :-1]
    low_ms, high_ms = EXCLUDED_DIFFERENCE_RANGE_MS
    is_excluded = ((differences_ms > low_ms) & (differences_ms < high_ms)).any(axis=1)
    intervals_ms = np.zeros(len(durations_ms), np.int64)
    for row in (~is_excluded).nonzero()[0]:
        intervals_ms[row] = _fit_interval(durations_ms[row].astype(np.float32))
    return intervals_ms


def simulate_batching(durations_ms: Floats, interval_ms: float) -> Floats:
    """Return the durations with each event delayed to the next batch.

    The rows get evenly spread phases, with no random generator, so the result is reproducible.
    """
    phases = (np.arange(len(durations_ms)) * _GOLDEN_RATIO % 1)[:, None]
    presses = phases + np.pad(durations_ms[:, 1::2], ((0, 0), (1, 0))).cumsum(axis=1) / interval_ms
    releases = presses + durations_ms[:, 0::2] / interval_ms
    batch_counts = np.empty_like(durations_ms)
    batch_counts[:, 0::2] = np.ceil(releases) - np.ceil(presses)
    batch_counts[:, 1::2] = np.diff(np.ceil(presses), axis=1)
    return batch_counts * interval_ms


def remove_jitter(durations_ms: Floats, interval_ms: float) -> Floats:
    """Return batched durations, rounded to multiples of their `interval_ms`."""
    return np.asarray(np.rint(durations_ms / interval_ms) * interval_ms)


def _fit_interval(durations_ms: Floats) -> int:
    short_ms = durations_ms[durations_ms < MAX_DURATION_MS]
    if len(short_ms) < REGULARITY_DURATION_COUNTS[0]:
        return 0
    regularities = np.cos(2 * np.pi * np.outer(_FREQUENCIES_KHZ, short_ms)).mean(axis=1)
    best = regularities.max()
    if best < np.interp(len(short_ms), REGULARITY_DURATION_COUNTS, MIN_REGULARITIES):
        return 0
    # The top of the first peak. The next one is at twice its frequency.
    peak_start_khz = _FREQUENCIES_KHZ[(regularities >= best - HARMONIC_TOLERANCE).argmax()]
    end = np.searchsorted(_FREQUENCIES_KHZ, 1.1 * peak_start_khz)
    frequency_khz = float(_FREQUENCIES_KHZ[regularities[:end].argmax()])
    return INTERVAL_RESOLUTION_MS * round(1 / frequency_khz / INTERVAL_RESOLUTION_MS)
