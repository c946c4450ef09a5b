"""Simulate typists for demos and load tests. Simulated data gives no measure of accuracy.

Every hold and press-to-press gap is log-normal around a typist's median. Each `SIGMA` is the
standard deviation of a logarithm, so 0.1 is about 10%.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SITTING_SIZE = 50


# Each pair is (hold, gap).
_POPULATION_MEDIAN_MS = np.array([[85.0], [170.0]])
_KEY_SIGMA = np.array([[0.08], [0.30]])
_TYPIST_SIGMA = np.array([[0.20], [0.25]])
_TYPIST_KEY_SIGMA = np.array([[0.15], [0.20]])
_SITTING_SIGMA = np.array([[0.06], [0.08]])
_ATTEMPT_SIGMA = np.array([[0.12], [0.16]])
_SPEED_SIGMA = 0.04  # Scales all gaps of an attempt, or of a sitting.

_INITIAL_SLOWDOWN = 0.35  # Log-scale. Applies to gaps only: practice hardly affects holds.
_PRACTICE_REPETITIONS = 150  # The time constant of the slowdown's exponential decay.
_PAUSE_PROBABILITY_RANGE = (0.02, 0.05)
_MEDIAN_PAUSE_MS = 250.0
_PAUSE_SIGMA = 0.7
_CLOCK_DECIMALS = 1

_PASSWORD_STREAM, _TYPIST_STREAM, _SITTING_STREAM = range(3)


@dataclass(frozen=True, eq=False)
class SimulatedTypist:
    """One typist's parameters. `median_ms` is (2, K): each key's hold, and the following gap."""

    number: int
    seed: int
    median_ms: NDArray[np.float64]
    jitter_scale: float
    initial_slowdown: float
    pause_probability: float

    @property
    def name(self) -> str:
        return f"sim-{self.number:02d}"

    def generate_attempts(self, first: int, count: int) -> NDArray[np.float64]:
        """Return `count` attempts, from the zero-based repetition index `first`.

        The result is (count, K, 2) press and release times in ms, with each first press at 0. An
        attempt depends only on the seed, the typist and its repetition index.
        """
        if first < 0 or count < 0:
            raise ValueError(f"first and count must be non-negative, but {first=} and {count=}.")
        first_sitting, offset = divmod(first, SITTING_SIZE)
        last_sitting = (first + max(count - 1, 0)) // SITTING_SIZE
        sittings = [
            self._generate_sitting(index) for index in range(first_sitting, last_sitting + 1)
        ]
        return np.concatenate(sittings)[offset : offset + count]

    def _generate_sitting(self, index: int) -> NDArray[np.float64]:
        rng = _create_rng(self.seed, _SITTING_STREAM, self.number, index)
        sitting_effect = rng.normal(size=self.median_ms.shape) * _SITTING_SIGMA
        jitter = rng.normal(size=(SITTING_SIZE, *self.median_ms.shape)) * _ATTEMPT_SIGMA
        intervals_ms = self.median_ms * np.exp(sitting_effect + self.jitter_scale * jitter)
        hold_ms, gap_ms = intervals_ms[:, 0], intervals_ms[:, 1, :-1]

        repetition = index * SITTING_SIZE + np.arange(SITTING_SIZE)
        slowdown = self.initial_slowdown * np.exp(-repetition / _PRACTICE_REPETITIONS)
        speed_effect = _SPEED_SIGMA * (rng.normal() + rng.normal(size=SITTING_SIZE))
        gap_ms *= np.exp(slowdown + speed_effect)[:, None]

        is_pause = rng.random(gap_ms.shape) < self.pause_probability
        gap_ms[is_pause] += _MEDIAN_PAUSE_MS * rng.lognormal(0, _PAUSE_SIGMA, is_pause.sum())

        keys_ms = np.zeros((*hold_ms.shape, 2))
        keys_ms[:, 1:, 0] = gap_ms.cumsum(axis=1)
        keys_ms[:, :, 1] = keys_ms[:, :, 0] + hold_ms
        return keys_ms.round(_CLOCK_DECIMALS)


def simulate_typists(count: int, key_count: int = 11, seed: int = 0) -> list[SimulatedTypist]:
    """Return `count` typists of one password. A typist's parameters do not depend on `count`."""
    # A per-key effect is shared by all typists, which makes their timings correlated.
    key_effect = _create_rng(seed, _PASSWORD_STREAM).normal(size=(2, key_count))
    password_ms = _POPULATION_MEDIAN_MS * np.exp(key_effect * _KEY_SIGMA)
    return [_sample_typist(number, seed, password_ms) for number in range(1, count + 1)]


def _sample_typist(number: int, seed: int, password_ms: NDArray[np.float64]) -> SimulatedTypist:
    rng = _create_rng(seed, _TYPIST_STREAM, number)
    typist_effect = rng.normal(size=(2, 1)) * _TYPIST_SIGMA
    typist_key_effect = rng.normal(size=password_ms.shape) * _TYPIST_KEY_SIGMA
    return SimulatedTypist(
        number=number,
        seed=seed,
        median_ms=password_ms * np.exp(typist_effect + typist_key_effect),
        jitter_scale=rng.uniform(0.8, 1.2),
        initial_slowdown=_INITIAL_SLOWDOWN * rng.uniform(0.7, 1.3),
        pause_probability=rng.uniform(*_PAUSE_PROBABILITY_RANGE),
    )


def _create_rng(seed: int, *spawn_key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))
