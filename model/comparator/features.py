"""The network's inputs. A key is described relative to the enrolment, whatever the text.

Shapes use E for episodes (1 when scoring), N for enrolment attempts, P for probes and K for keys.
Timings have three channels for each key: its hold, and the gap and the flight to the next key.
"""

import math
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats
from model.features import FLIGHT_SCALE_MS, LOG_OFFSET_MS

MAX_DURATION_MS = 5000.0
CHANNEL_COUNT = 3
CHANNEL_MEANS = np.array([4.7, 5.3, 0.8], np.float32).reshape(CHANNEL_COUNT, 1, 1)
CHANNEL_SDS = np.array([0.25, 0.45, 0.8], np.float32).reshape(CHANNEL_COUNT, 1, 1)
DECAY_ATTEMPTS = 32  # an attempt this many before the latest has 1/e of its weight
TREND_DECAY_ATTEMPTS = 5
SCALE_PRIOR_ATTEMPTS = 4  # the weight of the mean over keys in each key's scale
MIN_SCALE = 0.1
COVARIANCE_PRIOR_ATTEMPTS = 30
ATTENTION_TEMPERATURE = 0.1
DENSITY_LIMIT = 4.0
DENSITY_GRID = np.linspace(-DENSITY_LIMIT, DENSITY_LIMIT, 21, dtype=np.float32)
DENSITY_BANDWIDTH = 0.4
TEMPLATE_FEATURE_COUNT = 36
PROBE_FEATURE_COUNT = 30


@dataclass(frozen=True)
class EnrolmentStatistics:
    """What `compute_probe_features` needs of an enrolment. A deviation is asinh of a z-score."""

    location: Floats  # (E, 3K, 1)
    scale: Floats  # (E, 3K, 1)
    deviations: Floats  # (E, 3K, N)
    attention_bias: Floats  # (E, N, 1)
    precision: Floats  # (E, 3K, 3K), of the deviations
    log_density: Floats  # (E, 3K, len(DENSITY_GRID)), of the deviations


def compute_timings(durations_ms: Floats) -> Floats:
    """Return (E, 3K, n) timings, in about population SDs, for (E, n, 2K - 1) durations.

    The rows are all holds, all gaps, then all flights. The last key's gap and flight are 0.
    """
    episode_count, attempt_count, duration_count = durations_ms.shape
    key_count = (duration_count + 1) // 2
    clipped_ms = np.minimum(np.maximum(durations_ms.mT, 0), MAX_DURATION_MS)
    clipped_ms = clipped_ms.astype(np.float32, order="C")
    logs = np.log(clipped_ms + LOG_OFFSET_MS)
    flights = np.arcsinh((clipped_ms[:, 1::2] - clipped_ms[:, :-1:2]) / FLIGHT_SCALE_MS)
    timings = np.zeros((episode_count, CHANNEL_COUNT, key_count, attempt_count), np.float32)
    timings[:, 0], timings[:, 1, :-1], timings[:, 2, :-1] = logs[:, 0::2], logs[:, 1::2], flights
    timings -= CHANNEL_MEANS
    timings /= CHANNEL_SDS
    timings[:, 1:, -1] = 0
    return timings.reshape(episode_count, CHANNEL_COUNT * key_count, attempt_count)


def summarise_enrolment(enrolment_ms: Floats) -> tuple[EnrolmentStatistics, Floats]:
    """Return the statistics and (K, E, 1, TEMPLATE_FEATURE_COUNT) features of an enrolment.

    `enrolment_ms` has shape (E, N, 2K - 1), oldest attempt first.
    """
    timings = compute_timings(enrolment_ms)
    _, timing_count, attempt_count = timings.shape
    weights = _compute_recency_weights(attempt_count, DECAY_ATTEMPTS)
    effective_count = float(1 / np.square(weights).sum())
    location, own_scale = _fit_location_and_scale(timings, weights)
    shrinkage = SCALE_PRIOR_ATTEMPTS / (SCALE_PRIOR_ATTEMPTS + effective_count)
    scale = own_scale + shrinkage * (_average_over_keys(own_scale) - own_scale) + MIN_SCALE
    deviations = np.arcsinh((timings - location) / scale)

    shrinkage = COVARIANCE_PRIOR_ATTEMPTS / (COVARIANCE_PRIOR_ATTEMPTS + effective_count)
    covariance = (1 - shrinkage) * (deviations * weights.T) @ deviations.mT
    covariance += 0.6 * shrinkage * np.eye(timing_count, dtype=np.float32)
    distances = (deviations[:, :, None] - DENSITY_GRID[:, None]) / DENSITY_BANDWIDTH
    density = np.exp(-0.5 * np.minimum(distances * distances, 50)) @ weights[:, 0]
    squared_norms = np.square(deviations).mean(axis=1)[..., None]
    statistics = EnrolmentStatistics(
        location,
        scale,
        deviations,
        attention_bias=np.log(weights) - squared_norms / (2 * ATTENTION_TEMPERATURE),
        precision=np.linalg.inv(covariance),
        log_density=0.5 * np.log(density + 0.01) + 1,
    )

    trend_weights = _compute_recency_weights(attempt_count, TREND_DECAY_ATTEMPTS) - weights
    tempo = _average_over_keys(deviations)
    key_count = timing_count // CHANNEL_COUNT
    channel_features = [
        location,
        np.log(scale) + 1,
        np.log(own_scale + MIN_SCALE) + 1,
        2 * deviations @ weights,
        2 * deviations @ trend_weights,
        2 * (deviations.mean(axis=2, keepdims=True) - deviations @ weights),
        np.log(np.exp(-2 * deviations) @ weights) - 1,
        np.log(np.exp(2 * deviations) @ weights) - 1,
        3 * (deviations * tempo) @ weights,
        2 * (deviations * np.roll(deviations, key_count, axis=1)) @ weights,
    ]
    features = _arrange_by_key(channel_features)
    context = np.zeros((*features.shape[:-1], 6), np.float32)
    context[0, ..., 0] = context[-1, ..., 1] = 1
    context[..., 2:] = (
        math.log(attempt_count / 20),
        5 / attempt_count,
        math.log(key_count / 10),
        4 / key_count,
    )
    return statistics, np.concatenate([features, context], axis=-1)


def compute_probe_features(statistics: EnrolmentStatistics, probes_ms: Floats) -> Floats:
    """Return (K, E, P, PROBE_FEATURE_COUNT) features for (E, P, 2K - 1) durations."""
    timings = compute_timings(probes_ms)
    differences = timings - statistics.location
    z_scores = differences / statistics.scale
    deviations = np.arcsinh(z_scores)
    residuals = deviations - _attend_to_enrolment(statistics, deviations)
    innovations = statistics.precision @ deviations
    pattern = np.abs(deviations - _average_over_keys(deviations))
    return _arrange_by_key(
        [
            timings,
            differences,
            np.abs(differences),
            deviations,
            np.log(1 + 0.5 * z_scores * z_scores) - 1,
            _interpolate_log_density(statistics.log_density, deviations),
            residuals,
            np.abs(residuals) - 1,
            0.25 * innovations * deviations - 0.5,
            pattern - 1,
        ]
    )


def _compute_recency_weights(attempt_count: int, decay_attempts: int) -> Floats:
    """Return (N, 1) weights that sum to 1."""
    weights = np.exp(np.arange(-attempt_count, 0, dtype=np.float32) / decay_attempts)
    return np.asarray(weights / weights.sum())[:, None]


def _fit_location_and_scale(timings: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a Student-t estimate of the location, and the mean absolute deviation from it."""
    location = timings @ weights
    for _ in range(2):
        residuals = timings - location
        influence = 1 / (np.square(np.abs(residuals) @ weights + MIN_SCALE) + residuals * residuals)
        location = (influence * timings) @ weights / (influence @ weights)
    return location, np.abs(timings - location) @ weights


def _average_over_keys(values: Floats) -> Floats:
    """Replace each of (E, 3K, n) values with the mean of its channel."""
    episode_count, timing_count, column_count = values.shape
    key_count = timing_count // CHANNEL_COUNT
    sums = values.reshape(episode_count, CHANNEL_COUNT, key_count, column_count).sum(axis=2)
    return np.asarray(sums / key_count).repeat(key_count, axis=1)


def _attend_to_enrolment(statistics: EnrolmentStatistics, deviations: Floats) -> Floats:
    """Return the softmax-weighted mean of the enrolment attempts nearest to each probe."""
    logits = statistics.deviations.mT @ (deviations / (ATTENTION_TEMPERATURE * deviations.shape[1]))
    logits += statistics.attention_bias
    logits -= logits.max(axis=1, keepdims=True)
    attention = np.exp(logits, out=logits)
    return np.asarray(statistics.deviations @ attention / attention.sum(axis=1, keepdims=True))


def _interpolate_log_density(log_density: Floats, deviations: Floats) -> Floats:
    point_count = len(DENSITY_GRID)
    positions = (deviations + DENSITY_LIMIT) * ((point_count - 1) / (2 * DENSITY_LIMIT))
    positions = np.minimum(np.maximum(positions, 0), point_count - 1.001)
    floors = np.floor(positions)
    row_offsets = np.arange(0, log_density.size, point_count).reshape(len(log_density), -1, 1)
    indices = floors.astype(np.intp) + row_offsets
    lower = log_density.take(indices)
    return np.asarray(lower + (positions - floors) * (log_density.take(indices + 1) - lower))


def _arrange_by_key(channel_features: list[Floats]) -> Floats:
    """Return (K, E, n, 3F) for a list of F arrays of shape (E, 3K, n)."""
    episode_count, timing_count, column_count = channel_features[0].shape
    by_key = np.concatenate(channel_features, axis=1).reshape(
        episode_count, -1, timing_count // CHANNEL_COUNT, column_count
    )
    return by_key.transpose(2, 0, 3, 1)
