"""Episodes for fine-tuning, from a deployment's users and from virtual typists made of them.

Sizes are standard deviations of log durations. A pair of numbers is for (holds, gaps).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.arrays import Floats, RowIndices
from model.features import LOG_OFFSET_MS

EPISODE_COUNT = 24
GENUINE_COUNT = 8
IMPOSTOR_COUNT = 16
MIN_HISTORY_LENGTH = 10
MAX_ENROLMENT_SHARE = 0.7  # of a history; the rest supplies the genuine probes
ENROLMENT_SIZE_RANGE = (16, 128)
REAL_USER_SHARE = 0.3
REAL_IMPOSTOR_SHARE = 0.4
# Real strangers resemble a user more often than virtual typists do. So this share of impostors is
# moved toward the user, by up to `MAX_ATTRACTION` of the difference between their means.
NEAR_IMPOSTOR_SHARE = 0.3
MAX_ATTRACTION = 0.6
# How people differ in general. It stands in for the typists whom a small deployment lacks.
TYPIST_LEVEL_SD = (0.20, 0.28)
TYPIST_KEY_SD = (0.12, 0.24)
BORROWED_DIFFERENCE = 0.28  # times the difference between two users
SESSION_LEVEL_SD = (0.05, 0.02)
SESSION_KEY_SD = (0.03, 0.03)
BORROWED_DRIFT = 0.5  # times the difference between consecutive blocks of someone's attempts
DRIFT_BLOCK_LENGTH = 25


class EpisodeBatch(NamedTuple):
    """Durations in ms: hold, press-to-press gap, hold, ..., hold. An episode has one user."""

    enrolment_ms: Floats  # (episodes, attempts, 2K - 1), oldest first
    probes_ms: Floats  # (episodes, probes, 2K - 1), the genuine ones first
    genuine_count: int


class DeploymentSampler:
    """Draws episodes from each user's (attempts, 2K - 1) durations, oldest first."""

    def __init__(self, histories_ms: Sequence[Floats], rng: np.random.Generator) -> None:
        histories = [
            np.log(history.clip(min=0) + LOG_OFFSET_MS).astype(np.float32)
            for history in histories_ms
            if len(history) >= MIN_HISTORY_LENGTH
        ]
        if len(histories) < 2:
            raise ValueError(
                f"Fine-tuning needs 2 users with MIN_HISTORY_LENGTH={MIN_HISTORY_LENGTH} "
                f"attempts, but histories_ms has {len(histories)}."
            )
        self._logs = np.concatenate(histories)
        self._lengths = np.array([len(history) for history in histories])
        self._starts = self._lengths.cumsum() - self._lengths
        self._means = np.array([history.mean(axis=0) for history in histories])
        self._drifts = np.concatenate([_compute_drifts(history) for history in histories])
        # The fewer the users, the more of the differences between people has to be simulated.
        self._novelty = math.sqrt(4 / (len(histories) + 3))
        self._columns = np.arange(self._logs.shape[1])
        self._rng = rng
        self.key_count = (len(self._columns) + 1) // 2

    def sample_episodes(self) -> EpisodeBatch:
        """Return episodes whose genuine probes were all typed after their enrolment."""
        rng = self._rng
        capacities = (MAX_ENROLMENT_SHARE * self._lengths).astype(np.intp)
        # The limit is that of a random user, so that one long history cannot fill most batches.
        size_range = np.minimum(ENROLMENT_SIZE_RANGE, rng.choice(capacities))
        enrolment_size = round(math.exp(rng.uniform(*np.log(size_range))))
        users = rng.choice(np.flatnonzero(capacities >= enrolment_size), (EPISODE_COUNT, 1))
        lengths = self._lengths[users]
        cuts = rng.integers(enrolment_size, (0.9 * lengths).astype(np.intp))
        later = rng.integers(cuts, lengths, (EPISODE_COUNT, GENUINE_COUNT))
        rows = self._starts[users] + np.hstack([cuts + np.arange(-enrolment_size, 0), later])
        offsets = self._sample_typist_offsets(users, REAL_USER_SHARE)
        own = self._logs[rows] + offsets
        impostors = self._sample_impostors(users, self._means[users] + offsets)

        probes = np.concatenate([own[:, enrolment_size:], impostors], axis=1)
        probes += self._sample_session_offsets(probes.shape[:2])
        enrolment_ms, probes_ms = (
            np.exp(logs) - LOG_OFFSET_MS for logs in (own[:, :enrolment_size], probes)
        )
        return EpisodeBatch(enrolment_ms, probes_ms, GENUINE_COUNT)

    def _sample_impostors(self, users: RowIndices, user_means: Floats) -> Floats:
        """Return attempts of others than `users`, recent ones more often."""
        shape, user_count = (len(users), IMPOSTOR_COUNT), len(self._lengths)
        others = (users + self._rng.integers(1, user_count, shape)) % user_count
        ages = (self._rng.random(shape) ** 2 * self._lengths[others]).astype(np.intp)
        logs = self._logs[self._starts[others] + self._lengths[others] - 1 - ages]
        offsets = self._sample_typist_offsets(others, REAL_IMPOSTOR_SHARE)
        attraction = MAX_ATTRACTION * self._rng.random((*shape, 1), np.float32)
        attraction *= self._rng.random((*shape, 1)) < NEAR_IMPOSTOR_SHARE
        return np.asarray(
            logs + offsets + attraction * (user_means - self._means[others] - offsets)
        )

    def _sample_typist_offsets(self, users: RowIndices, real_share: float) -> Floats:
        """Return offsets that turn `users` into virtual typists; 0 for a `real_share` of them."""
        rng, shape = self._rng, users.shape
        target, added, subtracted = self._means[rng.integers(len(self._means), size=(3, *shape))]
        fractions = rng.random((*shape, self.key_count), np.float32)[..., self._columns // 2]
        offsets = fractions * (target - self._means[users])
        offsets += BORROWED_DIFFERENCE * (added - subtracted)
        offsets += self._novelty * self._sample_effects(TYPIST_LEVEL_SD, TYPIST_KEY_SD, shape)
        return np.asarray(offsets * (rng.random((*shape, 1)) >= real_share))

    def _sample_session_offsets(self, shape: tuple[int, ...]) -> Floats:
        drifts = self._drifts[self._rng.integers(len(self._drifts), size=shape)]
        drifts *= BORROWED_DRIFT * self._rng.standard_normal((*shape, 1), np.float32)
        return np.asarray(drifts + self._sample_effects(SESSION_LEVEL_SD, SESSION_KEY_SD, shape))

    def _sample_effects(
        self, level_sd: tuple[float, float], key_sd: tuple[float, float], shape: tuple[int, ...]
    ) -> Floats:
        """Return one effect on all holds and one on all gaps, plus one on each duration."""
        kinds = self._columns % 2
        levels = np.array(level_sd, np.float32) * self._rng.standard_normal((*shape, 2), np.float32)
        by_key = self._rng.standard_normal((*shape, len(kinds)), np.float32)
        return np.asarray(levels[..., kinds] + np.array(key_sd, np.float32)[kinds] * by_key)


def _compute_drifts(logs: Floats) -> Floats:
    blocks = np.array_split(logs, max(2, len(logs) // DRIFT_BLOCK_LENGTH))
    return np.diff([np.median(block, axis=0) for block in blocks], axis=0)
