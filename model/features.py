"""Feature extraction: from key times to timings that are roughly normal across users."""

from dataclasses import dataclass

import numpy as np

from model.arrays import Floats

LOG_OFFSET_MS = 20.0
FLIGHT_SCALE_MS = 80.0
# With few users the sample SD understates the variation among impostors, so it is shrunk towards a
# prior for a warped hold, gap and flight. The prior has the weight of `PRIOR_USER_COUNT` users.
PRIOR_STD = (0.25, 0.45, 0.7)
PRIOR_USER_COUNT = 2


def compute_durations(keys_ms: Floats) -> Floats:
    """Return (n, 2K - 1) ms for (n, K, 2) key times: hold, press-to-press gap, hold, ..., hold."""
    press_ms, release_ms = keys_ms[..., 0], keys_ms[..., 1]
    durations_ms = np.empty((len(keys_ms), 2 * keys_ms.shape[1] - 1))
    durations_ms[:, 0::2] = release_ms - press_ms
    durations_ms[:, 1::2] = press_ms[:, 1:] - press_ms[:, :-1]
    return durations_ms


def compute_log_durations(durations_ms: Floats) -> Floats:
    """Return the logs of durations, with an offset so that one near zero is no outlier."""
    return np.asarray(np.log(durations_ms + LOG_OFFSET_MS))


def invert_log_durations(log_durations: Floats) -> Floats:
    """Return the durations in ms, clipped at 0, for values of `compute_log_durations`."""
    return np.maximum(np.exp(log_durations) - LOG_OFFSET_MS, 0)


def warp_durations(durations_ms: Floats) -> Floats:
    """Return (..., 3K - 2) log-like timings for (..., 2K - 1) durations.

    They are the hold, gap and release-to-press flight of each key, and the hold of the last.
    """
    hold_ms, gap_ms = durations_ms[..., 0::2], durations_ms[..., 1::2]
    warped = np.empty((*hold_ms.shape[:-1], 3 * hold_ms.shape[-1] - 2), durations_ms.dtype)
    warped[..., 0::3] = compute_log_durations(hold_ms)
    warped[..., 1::3] = compute_log_durations(gap_ms)
    warped[..., 2::3] = np.arcsinh((gap_ms - hold_ms[..., :-1]) / FLIGHT_SCALE_MS)
    return warped


@dataclass(frozen=True)
class TimingScaler:
    """The population's (3K - 2,) mean and standard deviation of the warped timings."""

    mean: Floats
    std: Floats

    @classmethod
    def fit(cls, durations_ms: Floats, user_count: int) -> TimingScaler:
        """Return the scaler for the (n, 2K - 1) durations of `user_count` users."""
        warped = warp_durations(durations_ms)
        prior_std = np.resize(PRIOR_STD, warped.shape[1])
        variance_sum = user_count * warped.var(axis=0) + PRIOR_USER_COUNT * prior_std**2
        return cls(warped.mean(axis=0), np.sqrt(variance_sum / (user_count + PRIOR_USER_COUNT)))

    def standardise(self, durations_ms: Floats) -> Floats:
        """Return (..., 3K - 2) timings, in population SDs, for (..., 2K - 1) durations."""
        return ((warp_durations(durations_ms) - self.mean) / self.std).astype(np.float32)

    def restore_durations(self, timings: Floats) -> Floats:
        """Return the (n, 2K - 1) durations in ms of (n, 3K - 2) timings. Flights are ignored."""
        is_duration = np.arange(len(self.mean)) % 3 < 2
        return invert_log_durations((timings * self.std + self.mean)[:, is_duration])
