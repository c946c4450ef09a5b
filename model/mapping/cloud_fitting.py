"""Fits each user's cloud: a parametric t-SNE of their attempts, trained for many users at once.

It uses NumPy only, because the server fits the clouds of users who enrol after training.
"""

from collections.abc import Sequence

import numpy as np

from model.arrays import Floats
from model.bundle import FeatureBatch
from model.cloud_layer import EPSILON, CloudLayer, compute_radial_scale

COMPONENT_COUNT = 12  # the axes are learned within this many principal components
STEP_COUNT = 60
BATCH_SIZE = 40  # attempts of each user
LEARNING_RATE = 0.04
MOMENTUM = 0.9
USER_CHUNK_SIZE = 32  # keeps the pairwise arrays in the CPU cache
# An attempt's affinity to its neighbour of this rank is exp(-AFFINITY_DECAY) of that to itself.
BANDWIDTH_RANK = 24
AFFINITY_DECAY = 4.0
ELONGATION_EXPONENT = 0.35  # of the ratio of a cloud's two variances
MAX_ELONGATION = 1.7  # keeps a cloud clear of its neighbours
KERNEL_WIDTH = 0.2  # of t-SNE's Student-t kernel, in embedding units


def fit_clouds(samples: Sequence[FeatureBatch], effort: float, seed: int) -> CloudLayer:
    """Return the clouds of `samples`: one batch a user, all of one length over `BANDWIDTH_RANK`."""
    rng, step_count = np.random.default_rng(seed), round(STEP_COUNT * effort)
    return CloudLayer.concatenate(
        [
            _fit_chunk(samples[start : start + USER_CHUNK_SIZE], step_count, rng)
            for start in range(0, len(samples), USER_CHUNK_SIZE)
        ]
    )


def _fit_chunk(
    samples: Sequence[FeatureBatch], step_count: int, rng: np.random.Generator
) -> CloudLayer:
    embeddings = np.array([each.embedding for each in samples], np.float32)
    means = embeddings.mean(axis=1)
    residuals = embeddings - means[:, None]
    components = np.linalg.eigh(residuals.mT @ residuals)[1][..., : -COMPONENT_COUNT - 1 : -1]
    scores = residuals @ components
    total_squared = np.vecdot(residuals, residuals)
    principal_squared = np.square(scores[..., :2]).sum(axis=2)
    floors = np.median(total_squared - principal_squared, axis=1)
    weights = _minimise_divergence(
        scores, total_squared - floors[:, None], _compute_affinities(residuals), step_count, rng
    )
    # t-SNE's scale is arbitrary, so restore that of the first two principal components.
    planar = scores @ weights
    scale = np.sqrt(principal_squared.sum(axis=1) / (np.square(planar).sum(axis=(1, 2)) + EPSILON))
    rotation = _find_rotation(planar, np.array([each.timings for each in samples], np.float32))
    axes = components @ weights @ rotation * scale[:, None, None]
    return CloudLayer(means, axes.mT, floors, _compute_shapes(residuals @ axes))


def _compute_shapes(planar: Floats) -> Floats:
    """Return the (users, 2, 2) maps of determinant 1 that elongate along each cloud's long axis."""
    variances, directions = np.linalg.eigh(
        planar.mT @ planar + EPSILON * np.eye(2, dtype=np.float32)
    )
    ratios = (variances[:, 1] / variances[:, 0].clip(min=EPSILON)) ** ELONGATION_EXPONENT
    factors = ratios.clip(max=MAX_ELONGATION)[:, None] ** np.array([-0.5, 0.5], np.float32)
    return np.asarray(directions * factors[:, None] @ directions.mT)


def _compute_affinities(residuals: Floats) -> Floats:
    """Return the (users, n, n) Gaussian affinities, with a bandwidth for each attempt."""
    squared = _compute_squared_distances(residuals)
    bandwidths = np.sort(squared, axis=2)[..., BANDWIDTH_RANK, None] + EPSILON
    # The limit keeps each row's sum above 0 in any batch.
    affinities = np.exp(-np.minimum(AFFINITY_DECAY * squared / bandwidths, 30))
    return np.asarray(affinities * (1 - np.eye(residuals.shape[1], dtype=np.float32)))


def _minimise_divergence(
    scores: Floats,
    squared_lengths: Floats,
    affinities: Floats,
    step_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the (users, components, 2) weights of `scores` that minimise t-SNE's KL divergence.

    Positions are stretched to `squared_lengths` (users, n), as in `CloudLayer.transform`.
    """
    user_count, attempt_count, component_count = scores.shape
    weights = np.tile(np.eye(component_count, 2, dtype=np.float32), (user_count, 1, 1))
    velocity, squared_sum = np.zeros((2, *weights.shape), np.float32)
    for step in range(1, step_count + 1):
        rows = rng.permutation(attempt_count)[:BATCH_SIZE]
        planar = scores[:, rows] @ weights
        radial_scale = compute_radial_scale(planar, squared_lengths[:, rows])
        batch_affinities = affinities.take(rows, axis=1).take(rows, axis=2)
        gradient = _compute_gradient(planar * radial_scale / KERNEL_WIDTH, batch_affinities)
        # A stretched point has a fixed length, so only its direction has a gradient.
        radial = np.vecdot(gradient, planar) / (np.vecdot(planar, planar) + EPSILON)
        gradient = radial_scale * (gradient - (radial_scale > 1) * radial[..., None] * planar)
        gradient = scores[:, rows].mT @ gradient
        # Adam, with a plain mean as the second moment.
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * gradient
        squared_sum = squared_sum + gradient * gradient
        weights -= LEARNING_RATE * velocity / (np.sqrt(squared_sum / step) + EPSILON)
    return weights


def _compute_gradient(positions: Floats, affinities: Floats) -> Floats:
    """Return the divergence's gradient at (users, n, 2) `positions`, up to a constant factor."""
    off_diagonal = 1 - np.eye(positions.shape[1], dtype=np.float32)
    kernel = off_diagonal / (1 + _compute_squared_distances(positions))
    forces = kernel * (_normalise_rows(affinities) - _normalise_rows(kernel))
    forces = forces + forces.mT
    return np.asarray(_sum_rows(forces) * positions - forces @ positions)


def _compute_squared_distances(points: Floats) -> Floats:
    norms = np.vecdot(points, points)
    return np.asarray(np.maximum(norms[:, None] + norms[..., None] - 2 * points @ points.mT, 0))


def _normalise_rows(matrices: Floats) -> Floats:
    return np.asarray(matrices / _sum_rows(matrices))


def _sum_rows(matrices: Floats) -> Floats:
    # A product is several times faster than `sum` over a short axis.
    return np.asarray(matrices @ np.ones((matrices.shape[2], 1), np.float32))


def _find_rotation(planar: Floats, timings: Floats) -> Floats:
    """Return the (users, 2, 2) orthogonal maps that best align x with holds and y with gaps.

    t-SNE's orientation is arbitrary, so this steadies it from one training to the next.
    """
    targets = np.stack([timings[..., 0::3].mean(axis=2), timings[..., 1::3].mean(axis=2)], axis=2)
    left, _, right = np.linalg.svd(planar.mT @ targets)
    return np.asarray(left @ right)
