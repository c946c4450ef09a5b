"""The positions of the clouds' centres.

t-SNE makes neighbours of users whose attempts are confused, and a stress term keeps the order of
the distances between all users.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import cdist, pdist, squareform

from model.arrays import Floats
from model.projector import CLUSTER_SPACING, INFLUENCE_RADIUS

STEP_COUNT = 300
MAX_SEPARATION_STEP_COUNT = 2000
LEARNING_RATE = 0.12
MOMENTUM = 0.7
STRESS_WEIGHT = 0.15  # relative to t-SNE's divergence
OVERLAP_WEIGHT = 3.0  # at the last step
DIAMETER = 1.35  # of the layout, in `CLUSTER_SPACING` times the root of the user count
RANK_EXPONENT = 0.6  # distributes the target distances about as those between points of a disc
MIN_CENTRE_DISTANCE = 2.05 * INFLUENCE_RADIUS
CANDIDATE_DIRECTION_COUNT = 12
CANDIDATE_DISTANCES = (CLUSTER_SPACING, 1.4 * CLUSTER_SPACING)
ATTRACTOR_COUNT = 10  # the clusters of highest affinity, which attract a cloud added after training


def compute_layout(affinity: Floats, centroids: Floats, seed: int) -> Floats:
    """Return (P, 2) centres, at least `MIN_CENTRE_DISTANCE` apart, with the widest extent along x.

    The rows of `affinity` (P, P) sum to 1. `centroids` (P, D) are the users' mean embeddings.
    """
    user_count = len(affinity)
    if user_count == 1:
        return np.zeros((1, 2))
    joint = ((affinity + affinity.T) / 2).astype(np.float32)
    targets = _compute_target_distances(centroids)
    # The noise separates users with equal centroids.
    noise = np.random.default_rng(seed).normal(0, 0.01, (user_count, 2))
    layout = _project_principal_axes(centroids) + noise
    layout = (layout * targets.mean() / (2 * layout.std())).astype(np.float32)
    velocity = np.zeros_like(layout)
    for step in range(STEP_COUNT):
        distances = _compute_pair_distances(layout)
        kernel = 1 / (1 + np.square(distances / CLUSTER_SPACING))
        np.fill_diagonal(kernel, 0)
        repulsion = (user_count / kernel.sum() * kernel - joint) * kernel
        repulsion += STRESS_WEIGHT / user_count * (targets / distances - 1)
        repulsion += OVERLAP_WEIGHT * (step / STEP_COUNT) ** 2 * _compute_overlap(distances)
        velocity = MOMENTUM * velocity + LEARNING_RATE * _sum_weighted_offsets(layout, repulsion)
        layout = layout + velocity
    return _project_principal_axes(_separate_centres(layout).astype(np.float64))


def insert_new_clusters(centres: Floats, affinity: Floats, centroids: Floats) -> Floats:
    """Return (P, 2) `centres` with the NaN rows filled in, and the others unchanged.

    Each new user gets the free position that best trades affinity against stress.
    """
    centres, joint = centres.copy(), (affinity + affinity.T) / 2
    is_placed = ~np.isnan(centres[:, 0])
    if is_placed.all():
        return centres
    targets = _compute_target_distances(centroids)
    candidates = _list_candidates(centres[is_placed], centres[is_placed])
    while not is_placed.all():
        pending = np.flatnonzero(~is_placed)
        user = pending[(joint @ is_placed)[pending].argmax()]
        distances = cdist(candidates, centres[is_placed])
        stress = np.square(distances - targets[user, is_placed]).mean(axis=1)
        attraction = distances @ joint[user, is_placed]
        centres[user] = candidates[(CLUSTER_SPACING * attraction + STRESS_WEIGHT * stress).argmin()]
        is_placed[user] = True
        candidates = _update_candidates(candidates, centres[user], centres[is_placed])
    return centres


def find_free_centres(centres: Floats, affinities: Sequence[Floats]) -> Floats:
    """Return a free position for each of `affinities` (P,), near the (P, 2) `centres` it favours.

    Each position depends only on the earlier ones.
    """
    occupied, candidates = centres, _list_candidates(centres, centres)
    for affinity in affinities:
        attractors = affinity.argsort()[-ATTRACTOR_COUNT:]
        best = candidates[(cdist(candidates, centres[attractors]) @ affinity[attractors]).argmin()]
        occupied = np.vstack([occupied, best])
        candidates = _update_candidates(candidates, best, occupied)
    return occupied[len(centres) :]


def _compute_target_distances(centroids: Floats) -> Floats:
    """Return (P, P) map distances in the order of the distances between `centroids`.

    In many dimensions all distances are alike, so their ranks are used instead of their values.
    """
    ranks = pdist(centroids).argsort().argsort() + 1
    diameter = DIAMETER * CLUSTER_SPACING * len(centroids) ** 0.5
    return np.asarray(squareform(diameter * (ranks / len(ranks)) ** RANK_EXPONENT), np.float32)


def _update_candidates(candidates: Floats, centre: Floats, centres: Floats) -> Floats:
    """Return the `candidates` that are clear of `centre`, and the free positions around it."""
    is_clear = cdist(candidates, centre[None])[:, 0] >= MIN_CENTRE_DISTANCE
    return np.concatenate([candidates[is_clear], _list_candidates(centre[None], centres)])


def _list_candidates(origins: Floats, centres: Floats) -> Floats:
    """Return the positions around (n, 2) `origins` that are clear of all `centres`."""
    angles = np.linspace(0, 2 * np.pi, CANDIDATE_DIRECTION_COUNT, endpoint=False)
    directions = np.c_[np.cos(angles), np.sin(angles)]
    offsets = np.vstack([distance * directions for distance in CANDIDATE_DISTANCES])
    positions = (origins[:, None] + offsets).reshape(-1, 2)
    return np.asarray(positions[KDTree(centres).query(positions)[0] >= MIN_CENTRE_DISTANCE])


def _separate_centres(layout: Floats) -> Floats:
    """Return `layout` with no two centres closer than `MIN_CENTRE_DISTANCE`."""
    for _ in range(MAX_SEPARATION_STEP_COUNT):
        distances = _compute_pair_distances(layout)
        if distances.min() >= 0.95 * MIN_CENTRE_DISTANCE:
            break
        layout = layout + 0.3 * _sum_weighted_offsets(layout, _compute_overlap(distances))
    return np.asarray(layout * max(1, MIN_CENTRE_DISTANCE / pdist(layout).min()))


def _compute_pair_distances(layout: Floats) -> Floats:
    """Return the (P, P) distances, all positive, with `CLUSTER_SPACING` on the diagonal."""
    across, up = (layout[:, axis, None] - layout[:, axis] for axis in range(2))
    distances = np.sqrt(across * across + up * up + 1e-6)
    np.fill_diagonal(distances, CLUSTER_SPACING)
    return np.asarray(distances)


def _compute_overlap(distances: Floats) -> Floats:
    return np.asarray(np.maximum(MIN_CENTRE_DISTANCE / distances - 1, 0))


def _sum_weighted_offsets(layout: Floats, weights: Floats) -> Floats:
    """Return each point's sum of offsets from the others, weighted by (P, P) `weights`."""
    return np.asarray(weights.sum(axis=1, keepdims=True) * layout - weights @ layout)


def _project_principal_axes(points: Floats) -> Floats:
    """Return the (P, 2) scores of `points` on their first two principal axes."""
    centred = points - points.mean(axis=0)
    return np.asarray(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T)
