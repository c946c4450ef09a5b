"""Simulated typists, on whom the comparator is pretrained.

Durations are sums of effects in log time, so a standard deviation of 0.1 is about 10%. A pair of
numbers is for (holds, gaps). Most sizes are drawn from a range for each text, so that the network
cannot rely on one population. Arrays have shape (2, episodes, typists or attempts, keys).
"""

from dataclasses import dataclass

import numpy as np

from model.arrays import Floats, RowIndices
from model.comparator.episodes import EpisodeBatch
from model.features import LOG_OFFSET_MS

CLOCK_STEPS_MS = (0.1, 1.0, 1.0, 1.0, 4.0, 5.0, 8.0, 8.0, 15.6, 20.0)
STYLE_FACTOR_COUNT = 2
NOVICE_SHARE = 0.3

type Pair = tuple[float, float]


@dataclass(frozen=True)
class _Typists:
    """Each episode's user at index 0 of axis 2, then one impostor for each impostor probe."""

    location: Floats
    difficulty: Floats  # by how much a gap exceeds fluent typing; 0 for holds
    noise_scale: Floats
    carryover: Floats  # the share of a key's noise that the next key repeats
    hesitation_rate: Floats  # (episodes, typists, keys)
    rollover: Floats  # (episodes, typists, keys): the correlation of a hold with the next gap


class Simulator:
    """Draws episodes, each with a text and a population of its own."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def sample_episodes(
        self,
        *,
        episode_count: int,
        key_count: int,
        enrolment_size: int,
        genuine_count: int,
        impostor_count: int,
    ) -> EpisodeBatch:
        """Return episodes in which every impostor probe comes from another typist."""
        typists = self._sample_typists(episode_count, 1 + impostor_count, key_count)
        own_count = enrolment_size + genuine_count
        typist_indices = np.r_[np.zeros(own_count, np.intp), 1 : 1 + impostor_count]
        logs = typists.location[:, :, typist_indices]
        logs[:, :, :own_count] += self._sample_drift(typists, enrolment_size, genuine_count)
        logs += self._sample_noise(typists, typist_indices)
        durations_ms = self._record_durations(logs, typist_indices)
        return EpisodeBatch(
            durations_ms[:, :enrolment_size], durations_ms[:, enrolment_size:], genuine_count
        )

    def _sample_typists(self, episode_count: int, typist_count: int, key_count: int) -> _Typists:
        text_shape = (2, episode_count, 1, key_count)
        typist_shape = (2, episode_count, typist_count, 1)
        shape = (2, episode_count, typist_count, key_count)

        def sample_range(holds: Pair, gaps: Pair) -> Floats:
            return self._sample_range(holds, gaps, episode_count)

        key_effect = self._sample_normal(text_shape)
        key_effect[1] += 0.2 * (np.square(key_effect[1]) - 1)
        key_effect *= sample_range((0.03, 0.10), (0.10, 0.46))
        level = self._sample_normal(typist_shape)
        level[0] += sample_range((-0.1, 0.3), (0, 0))[0] * level[1]
        level *= sample_range((0.12, 0.21), (0.15, 0.30))
        is_novice = self._rng.random(typist_shape[1:]) < NOVICE_SHARE
        is_novice[:, 0] = False
        level[1] += is_novice * sample_range((0, 0), (0, 0.4))[1]

        pattern = self._sample_normal(shape)
        pattern[..., 1:] += sample_range((0, 0.35), (-0.4, 0.15)) * pattern[..., :-1]
        pattern[0] += sample_range((-0.1, 0.25), (0, 0))[0] * pattern[1]
        # Typists who use the same fingers differ from the others on the same keys.
        styles = self._sample_normal((episode_count, typist_count, STYLE_FACTOR_COUNT))
        loadings = self._sample_normal((2, episode_count, STYLE_FACTOR_COUNT, key_count))
        pattern = 0.8 * pattern + 0.42 * styles @ loadings
        pattern *= sample_range((0.08, 0.15), (0.12, 0.28))
        pattern *= self._sample_factor(0.25, typist_shape) * self._sample_factor(0.2, text_shape)
        location = sample_range((4.55, 4.85), (5.0, 5.6)) + level + pattern
        location += key_effect * self._sample_factor(0.25, typist_shape)
        location[1] = 4.0 + _compute_softplus(location[1] - 4.0, 0.25)

        difficulty = np.zeros_like(location)
        difficulty[1] = np.minimum(_compute_softplus(location[1] - 5.3, 0.25), 1.2)
        noise_scale = sample_range((0.06, 0.11), (0.07, 0.19))
        noise_scale = noise_scale * (1 + sample_range((0, 0), (-0.1, 0.7)) * difficulty)
        noise_scale[1] *= 1 + _compute_softplus(4.9 - location[1], 0.15)  # overlapping keys
        noise_scale *= self._sample_factor(0.16, typist_shape[1:])
        noise_scale *= self._sample_factor(0.16, typist_shape)
        noise_scale *= self._sample_factor(0.12, text_shape)
        noise_scale *= self._sample_factor(_to_column((0.2, 0.3)), shape)
        hesitation_rate = sample_range((0, 0), (0.02, 0.09))[1] * (0.8 + difficulty[1])
        hesitation_rate *= self._sample_factor(0.5, typist_shape[1:])
        hesitation_rate *= self._sample_factor(0.6, shape[1:])
        overlap = 1 / (1 + np.exp(4 * (location[1] - location[0] - 0.2)))
        rollover = np.tanh(0.12 + 0.7 * overlap + 0.25 * self._sample_normal(shape[1:]))
        carryover = 0.05 + 0.2 * self._sample_normal(shape)[..., 1:]
        return _Typists(location, difficulty, noise_scale, carryover, hesitation_rate, rollover)

    def _sample_drift(self, typists: _Typists, enrolment_size: int, genuine_count: int) -> Floats:
        """Return the effects of sessions and of practice on the user's own attempts."""
        _, episode_count, _, key_count = typists.location.shape
        difficulty = typists.difficulty[:, :, :1]
        session_length = self._rng.choice([5, 10, 25, 50, 50, 128], (episode_count, 1))
        ages = np.arange(enrolment_size)[::-1]
        session_indices = (ages // session_length)[None, :, :, None]
        session_count = int(session_indices.max()) + 1

        shape = (2, episode_count, session_count + genuine_count, key_count)
        effects = self._sample_normal(shape) * _to_column((0.04, 0.042)) * (1 + difficulty)
        effects *= self._sample_factor(0.45, (*shape[:2], 1, key_count))
        common = self._sample_normal((*shape[:3], 1)) * _to_column((0.045, 0.04))
        effects += common * self._sample_factor(0.45, (*shape[:3], 1))
        effects *= self._sample_factor(0.3, (episode_count, 1, 1))
        past, future = effects[:, :, :session_count], effects[:, :, session_count:]
        # Half of each session's effect persists, which makes a random walk.
        past = past + 0.5 * (past.cumsum(axis=2) - past[:, :, :1])
        is_same_session = self._rng.random((episode_count, genuine_count, 1)) < 0.15
        future = np.where(is_same_session, past[:, :, :1], 1.15 * future)
        drift = np.concatenate([np.take_along_axis(past, session_indices, axis=2), future], axis=2)

        # Gaps shorten with the logarithm of the repetition count, the difficult ones most.
        repetitions = enrolment_size + np.exp(self._rng.uniform(1, 6, (episode_count, 1)))
        horizons = np.exp(self._rng.uniform(1, 5, (episode_count, genuine_count)))
        offsets = np.concatenate([np.tile(-ages, (episode_count, 1)), horizons], axis=1)
        practice = np.log1p(offsets / repetitions).clip(max=1.5).astype(np.float32)[..., None]
        rate = (0.03 + 0.12 * difficulty[1]) * self._sample_factor(0.7, (episode_count, 1, 1))
        rate *= 2 * self._sample_factor(0.6, rate.shape) - 1.4
        drift[1] -= practice * rate
        drift[0] += practice * 0.025 * self._sample_normal(rate.shape)
        return drift

    def _sample_noise(self, typists: _Typists, typist_indices: RowIndices) -> Floats:
        """Return what differs from one attempt to the next."""
        scale = typists.noise_scale[:, :, typist_indices]
        rollover = typists.rollover[:, typist_indices]
        attempt_shape = (*scale.shape[:3], 1)
        noise = self._sample_normal(scale.shape)
        noise[..., 1:] += typists.carryover[:, :, typist_indices] * noise[..., :-1]
        noise[0] = rollover * noise[1] + np.sqrt(1 - rollover * rollover) * noise[0]
        noise[1] += 0.14 * (np.square(noise[1]) - 1)
        tempo = self._sample_normal(attempt_shape)
        tempo[:, :, 1:] += 0.5 * tempo[:, :, :-1]
        noise += tempo * self._sample_range((0.15, 0.4), (0.1, 0.4), scale.shape[1])
        noise *= scale * self._sample_factor(0.18, attempt_shape[1:])

        draws = self._rng.random(scale.shape, np.float32)
        rate = typists.hesitation_rate[:, typist_indices]
        hesitates = draws[1] < rate * self._sample_factor(0.6, attempt_shape[1:])
        hesitations = np.zeros_like(scale[1])
        hesitations[hesitates] = self._rng.exponential(0.6, hesitates.sum())
        noise[1] += hesitations
        noise[1, ..., 1:] += 0.2 * hesitations[..., :-1]
        is_outlier = draws > 0.985
        noise[is_outlier] += self._rng.normal(-0.1, 0.3, is_outlier.sum())
        return noise

    def _record_durations(self, logs: Floats, typist_indices: RowIndices) -> Floats:
        """Return (episodes, attempts, 2K - 1) durations, as each typist's clock reports them."""
        _, episode_count, attempt_count, key_count = logs.shape
        hold_ms, gap_ms = np.maximum(np.exp(logs) - LOG_OFFSET_MS, 1)
        press_ms = gap_ms.cumsum(axis=2) - gap_ms
        press_ms += 1000 * self._rng.random((episode_count, attempt_count, 1), np.float32)
        events_ms = np.stack([press_ms, press_ms + hold_ms])
        events_ms += 2.5 * self._sample_normal(events_ms.shape)
        step_ms = self._rng.choice(
            np.array(CLOCK_STEPS_MS, np.float32), (episode_count, attempt_count, 1)
        )
        step_ms = step_ms[:, typist_indices]
        press_ms, release_ms = np.rint(events_ms / step_ms) * step_ms
        durations_ms = np.empty((episode_count, attempt_count, 2 * key_count - 1), np.float32)
        durations_ms[..., 0::2] = release_ms - press_ms
        durations_ms[..., 1::2] = np.diff(press_ms)
        return np.maximum(durations_ms, 0)

    def _sample_range(self, holds: Pair, gaps: Pair, episode_count: int) -> Floats:
        """Return a uniform value for holds and one for gaps, for each episode."""
        low, high = (_to_column(bounds) for bounds in zip(holds, gaps, strict=True))
        return low + (high - low) * self._rng.random((2, episode_count, 1, 1), np.float32)

    def _sample_factor(self, log_sd: float | Floats, shape: tuple[int, ...]) -> Floats:
        """Return log-normal factors with a median of 1."""
        return np.exp(log_sd * self._sample_normal(shape))

    def _sample_normal(self, shape: tuple[int, ...]) -> Floats:
        return self._rng.standard_normal(shape, np.float32)


def _to_column(pair: Pair) -> Floats:
    return np.array(pair, np.float32).reshape(2, 1, 1, 1)


def _compute_softplus(values: Floats, width: float) -> Floats:
    return np.asarray(width * np.log1p(np.exp(values / width)))
