"""Sampling of training batches and cohorts: augmented real users, synthetic users and forgeries.

All standard deviations here are of log durations, so 0.1 is about 10%. Pairs are (holds, gaps).
"""

import math
from collections.abc import Sequence

import numpy as np

from model.arrays import Floats, RowIndices
from model.features import compute_log_durations, invert_log_durations

# A prior on the variation between users, which a small training population does not cover.
GLOBAL_STD = (0.20, 0.28)
PER_KEY_STD = (0.12, 0.24)
# Between days, all of a user's holds shift together and the pattern stays.
DAY_STD = (0.07, 0.0)
USER_DIFFERENCE_WEIGHT = 0.28  # of the difference between two real users' means
DRIFT_WEIGHT = 0.25  # of the difference between a block of a user's attempts and their mean
DRIFT_BLOCK_SIZE = 25
OUTLIER_PROBABILITY = 0.02  # that a duration is replaced by that of a random attempt
MAX_REAL_USER_FRACTION = 0.45
ATTEMPTS_PER_FORGERY = 12


class TrainingSampler:
    """Samples durations, in ms, from the attempts of real users."""

    def __init__(
        self, durations_ms: Floats, user_rows: Sequence[RowIndices], rng: np.random.Generator
    ) -> None:
        """`durations_ms` is (n, 2K - 1). `user_rows` holds each user's rows, oldest first."""
        user_logs = [compute_log_durations(durations_ms[r]).astype(np.float32) for r in user_rows]
        self._logs = np.concatenate(user_logs)
        self._attempt_counts = np.array([len(rows) for rows in user_rows])
        self._end_rows = np.cumsum(self._attempt_counts)
        self._user_means = np.array([logs.mean(axis=0) for logs in user_logs])
        self._drifts = np.concatenate([_compute_drifts(logs) for logs in user_logs])
        median_attempt_count = float(np.median(self._attempt_counts))
        self._prior_weight = _compute_prior_weight(len(user_rows), median_attempt_count)
        self._user_count = len(user_rows)
        self._width = durations_ms.shape[1]
        self._rng = rng

    def sample_synthetic_users(self, user_count: int, attempt_count: int) -> Floats:
        """Return (user_count, attempt_count, 2K - 1) durations of plausible unseen users."""
        return invert_log_durations(self._sample_synthetic_logs(user_count, attempt_count))

    def sample_batch(self, user_count: int, attempt_count: int) -> Floats:
        """Return (user_count, attempt_count, 2K - 1) durations of real and synthetic users.

        Each attempt is augmented as if typed on a different day.
        """
        max_real_count = round(MAX_REAL_USER_FRACTION * user_count)
        real_users = self._rng.permutation(self._user_count)[:max_real_count]
        real_logs = self._sample_real_logs(real_users, attempt_count)
        synthetic_logs = self._sample_synthetic_logs(user_count - len(real_users), attempt_count)
        return invert_log_durations(self._augment(np.concatenate([real_logs, synthetic_logs])))

    def sample_forgeries(self, count: int) -> Floats:
        """Return (count, 2K - 1) averages of random users' attempts, at random speeds."""
        users = self._rng.integers(self._user_count, size=count * ATTEMPTS_PER_FORGERY)
        logs = self._sample_real_logs(users, 1).reshape(count, ATTEMPTS_PER_FORGERY, -1)
        return invert_log_durations(logs.mean(axis=1) + self._sample_shifts(GLOBAL_STD, count))

    def _sample_real_logs(self, users: RowIndices, attempt_count: int) -> Floats:
        """Sample recent attempts more often, as future attempts will resemble them most."""
        fractions = self._rng.random((len(users), attempt_count)) ** 2
        ages = (fractions * self._attempt_counts[users, None]).astype(np.intp)
        return np.asarray(self._logs[self._end_rows[users, None] - 1 - ages])

    def _sample_synthetic_logs(self, user_count: int, attempt_count: int) -> Floats:
        """Shift a real user's attempts key by key towards another user's mean, and add noise.

        Shifting whole attempts preserves the covariance of their durations.
        """
        sources = self._rng.integers(self._user_count, size=user_count)
        other_users = self._rng.integers(self._user_count, size=(3, user_count))
        target, added, subtracted = self._user_means[other_users]
        key_indices = np.arange(self._width) // 2
        mixing = self._rng.random((user_count, self._width), np.float32)[:, key_indices]
        offsets = mixing * (target - self._user_means[sources])
        offsets += USER_DIFFERENCE_WEIGHT * (added - subtracted)
        key_noise = self._expand_stds(PER_KEY_STD) * self._sample_normal(user_count, self._width)
        offsets += self._prior_weight * (self._sample_shifts(GLOBAL_STD, user_count) + key_noise)
        return np.asarray(self._sample_real_logs(sources, attempt_count) + offsets[:, None])

    def _augment(self, logs: Floats) -> Floats:
        """Add drift, outliers and a day's shift to (users, attempts, 2K - 1) log durations."""
        shape = logs.shape[:2]
        drifts = self._drifts[self._rng.integers(len(self._drifts), size=shape)]
        outliers = self._logs[self._rng.integers(len(self._logs), size=shape)]
        is_outlier = self._rng.random(logs.shape, np.float32) < OUTLIER_PROBABILITY
        drifted = logs + DRIFT_WEIGHT * self._sample_normal(*shape, 1) * drifts
        return np.where(is_outlier, outliers, drifted) + self._sample_shifts(DAY_STD, *shape)

    def _sample_shifts(self, stds: tuple[float, float], *shape: int) -> Floats:
        """Return (*shape, 2K - 1) shifts, with one value for all holds and one for all gaps."""
        noise = self._sample_normal(*shape, 2)[..., np.arange(self._width) % 2]
        return self._expand_stds(stds) * noise

    def _expand_stds(self, stds: tuple[float, float]) -> Floats:
        return np.array(stds, np.float32)[np.arange(self._width) % 2]

    def _sample_normal(self, *shape: int) -> Floats:
        return self._rng.standard_normal(shape, np.float32)


def _compute_prior_weight(user_count: int, median_attempt_count: float) -> float:
    """Return the multiple of the prior variation between users that a synthetic user receives.

    Two users differ by twice the between-user variance. With one real user the prior supplies
    nearly all of that, and with more their mixtures do. Novices differ more. The constants were
    fitted so that populations of 1 to 80 users reach about the target FMR.
    """
    novice_factor = 1 + 0.5 * math.exp(-median_attempt_count / 100)
    return math.sqrt(6.3 * novice_factor / (user_count + 3) + 0.01)


def _compute_drifts(logs: Floats) -> Floats:
    """Return the centred medians of consecutive blocks of one user's log durations."""
    blocks = np.array_split(logs, max(2, len(logs) // DRIFT_BLOCK_SIZE))
    medians = np.array([np.median(block, axis=0) for block in blocks])
    return np.asarray(medians - medians.mean(axis=0))
