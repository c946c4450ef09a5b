"""Exact t-SNE of a sequence of frames, with the movement penalty of dynamic t-SNE.

Dynamic t-SNE is by Rauber, Falcão and Telea. Its cost is the sum of the frames' KL divergences,
plus `movement_penalty / 2n` times each point's squared displacement between consecutive frames.
Time and memory are O(frames · n²).
"""

from collections.abc import Sequence

import numpy as np
lazy from sklearn.neighbors import NearestNeighbors

from model.arrays import Floats
from model.projections.linear import compute_weighted_axes

NEIGHBOURS_PER_PERPLEXITY = 3  # the affinity to any further point is negligible
BISECTION_STEP_COUNT = 24
MAX_LOG_PRECISION = 16.0
INITIAL_STD = 1e-2
EARLY_EXAGGERATION = 12.0
EARLY_ITERATION_COUNT = 60
MOMENTUM = 0.8
MIN_GAIN = 0.01
MAX_STEP = 2.0  # per coordinate; a larger step can eject a point from its cluster
DYNAMIC_PERPLEXITY = 20
DYNAMIC_ITERATION_COUNT = 140
MOVEMENT_PENALTY = 0.05


def clamp_perplexity(perplexity: int, point_count: int) -> int:
    """Return `perplexity`, limited to what `point_count` points support."""
    return max(2, min(perplexity, (point_count - 1) // NEIGHBOURS_PER_PERPLEXITY))


def compute_conditional_affinities(points: Floats, perplexity: int) -> Floats:
    """Return (n, n) Gaussian neighbour probabilities. Each row sums to 1 and has `perplexity`."""
    neighbour_count = min(len(points) - 1, NEIGHBOURS_PER_PERPLEXITY * perplexity)
    distances, neighbours = NearestNeighbors(n_neighbors=neighbour_count).fit(points).kneighbors()
    squared = distances**2 - distances[:, :1] ** 2
    squared /= squared.mean() or 1
    log_precision = np.zeros((len(points), 1))
    for step in range(1, BISECTION_STEP_COUNT + 1):
        energies = np.exp(log_precision) * squared
        weights = np.exp(-energies)
        totals = weights.sum(axis=1, keepdims=True)
        entropy = np.log(totals) + (weights * energies).sum(axis=1, keepdims=True) / totals
        log_precision += np.sign(entropy - np.log(perplexity)) * MAX_LOG_PRECISION / 2**step
    affinities = np.zeros((len(points), len(points)), np.float32)
    np.put_along_axis(affinities, neighbours, weights / totals, axis=1)
    return affinities


def run_dynamic_tsne(
    frames: Sequence[Floats], movement_penalty: float = MOVEMENT_PENALTY
) -> Floats:
    """Return (frames, n, 2) layouts of (n, D) `frames`, whose rows correspond. D may vary."""
    if len(frames[0]) < 2:
        return np.zeros((len(frames), len(frames[0]), 2))
    perplexity = clamp_perplexity(DYNAMIC_PERPLEXITY, len(frames[0]))
    affinities = np.stack([_compute_joint_affinities(points, perplexity) for points in frames])
    layouts = np.stack([_initialise_layout(frames[-1], 2)] * len(frames))
    layouts = _optimise_layouts(
        affinities, layouts, EARLY_ITERATION_COUNT, EARLY_EXAGGERATION, movement_penalty
    )
    return _optimise_layouts(affinities, layouts, DYNAMIC_ITERATION_COUNT, 1, movement_penalty)


def run_tsne_sweep(
    points: Floats, perplexities: Sequence[int], dimensions: int, iteration_count: int
) -> Floats:
    """Return (perplexities, n, `dimensions`) layouts of (n, D) `points`.

    Each layout is initialised from the previous one, which keeps their orientations aligned.
    """
    layout, layouts = _initialise_layout(points, dimensions)[None], list[Floats]()
    for perplexity in perplexities:
        affinities = _compute_joint_affinities(points, perplexity)[None]
        if not layouts:
            layout = _optimise_layouts(
                affinities, layout, EARLY_ITERATION_COUNT, EARLY_EXAGGERATION
            )
        layout = _optimise_layouts(affinities, layout, iteration_count)
        layouts.append(layout[0])
    return np.stack(layouts)


def _compute_joint_affinities(points: Floats, perplexity: int) -> Floats:
    conditional = compute_conditional_affinities(points, perplexity)
    return np.asarray((conditional + conditional.T) / (2 * len(points)))


def _initialise_layout(points: Floats, dimensions: int) -> Floats:
    layout = (points - points.mean(axis=0)) @ compute_weighted_axes(points, dimensions, None)
    return np.asarray(INITIAL_STD * layout / (layout.std() or 1), np.float32)


def _optimise_layouts(
    affinities: Floats,
    initial: Floats,
    iteration_count: int,
    exaggeration: float = 1,
    movement_penalty: float = 0,
) -> Floats:
    """Return the (frames, n, d) layouts after gradient descent with momentum and adaptive gains."""
    layouts, point_count = initial.copy(), initial.shape[1]
    attraction = exaggeration * affinities
    learning_rate = point_count / (4 * exaggeration)
    velocity, gains = np.zeros_like(layouts), np.ones_like(layouts)
    for _ in range(iteration_count):
        gradient = _compute_kl_gradient(attraction, layouts)
        displacement = movement_penalty / point_count * np.diff(layouts, axis=0)
        gradient[1:] += displacement
        gradient[:-1] -= displacement
        gains = np.where(velocity * gradient < 0, gains + 0.2, gains * 0.8).clip(min=MIN_GAIN)
        velocity = MOMENTUM * velocity - learning_rate * gains * gradient
        layouts += velocity.clip(-MAX_STEP, MAX_STEP, out=velocity)
    return layouts


def _compute_kl_gradient(affinities: Floats, layouts: Floats) -> Floats:
    norms = (layouts * layouts).sum(axis=2, keepdims=True)
    ones = np.ones_like(norms)
    # One matrix product gives 1 + |a - b|² for all pairs.
    kernel = np.dstack([-2 * layouts, norms + 1, ones]) @ np.dstack([layouts, ones, norms]).mT
    np.reciprocal(kernel, out=kernel)
    np.einsum("fii->fi", kernel)[:] = 0
    forces = kernel / -(kernel @ ones).sum(axis=1, keepdims=True)
    forces += affinities
    forces *= kernel
    return np.asarray(4 * ((forces @ ones) * layouts - forces @ layouts))
