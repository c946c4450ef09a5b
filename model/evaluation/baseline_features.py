"""The features of baselines and attacks. They stay fixed if the model's own features change."""

import numpy as np

from model.arrays import Floats

LOG_OFFSET_MS = 20.0
FLIGHT_SCALE_MS = 80.0


def compute_holds_and_gaps(keys_ms: Floats) -> Floats:
    """Return (n, 2K - 1) ms for (n, K, 2) key times: K holds, then the press-to-press gaps."""
    press_ms, release_ms = keys_ms[..., 0], keys_ms[..., 1]
    return np.hstack([release_ms - press_ms, np.diff(press_ms, axis=1)])


def build_key_times(timings_ms: Floats) -> Floats:
    """Return (n, K, 2) key times for the output of `compute_holds_and_gaps`, starting at 0."""
    hold_ms, gap_ms = np.hsplit(timings_ms, [(timings_ms.shape[1] + 1) // 2])
    press_ms = np.pad(gap_ms.cumsum(axis=1), [(0, 0), (1, 0)])
    return np.stack([press_ms, press_ms + hold_ms], axis=2)


def compute_classic_timings(keys_ms: Floats) -> Floats:
    """Return (n, 3K - 2) ms for (n, K, 2) key times: the hold, gap and flight of each key."""
    press_ms, release_ms = keys_ms[..., 0], keys_ms[..., 1]
    timings_ms = np.empty((len(keys_ms), 3 * keys_ms.shape[1] - 2))
    timings_ms[:, 0::3] = release_ms - press_ms
    timings_ms[:, 1::3] = np.diff(press_ms, axis=1)
    timings_ms[:, 2::3] = press_ms[:, 1:] - release_ms[:, :-1]
    return timings_ms


def compute_warped_timings(keys_ms: Floats) -> Floats:
    """Return the classic timings on log-like scales, where one hesitation does not dominate."""
    timings = compute_classic_timings(keys_ms)
    is_flight = np.arange(timings.shape[1]) % 3 == 2
    timings[:, ~is_flight] = np.log(timings[:, ~is_flight] + LOG_OFFSET_MS)
    timings[:, is_flight] = np.arcsinh(timings[:, is_flight] / FLIGHT_SCALE_MS)
    return timings
