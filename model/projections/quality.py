"""Projection quality metrics. Each returns one value per point, for the caller to average.

`original` is (n, D) and `projected` is (n, d).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import spearmanr
lazy from sklearn import config_context
lazy from sklearn.metrics import euclidean_distances, pairwise_distances_chunked, silhouette_samples
lazy from sklearn.neighbors import NearestNeighbors

from model.arrays import Floats, RowIndices

NEIGHBOUR_COUNT = 7
MAX_SHEPARD_PAIRS = 20_000
# The size of one chunk of a distance matrix. scikit-learn's default is 1 GiB.
WORKING_MEMORY_MIB = 4


@dataclass(frozen=True)
class ShepardDiagram:
    """The distances of pairs of points before and after projection, in random order."""

    original: Floats
    projected: Floats
    rank_correlation: float


def compute_silhouette(points: Floats, labels: NDArray[Any]) -> Floats:
    """Return the (n,) silhouette coefficients, from -1 to 1. A class of one point scores 0.

    Raises `ValueError` if `labels` has only one class.
    """
    if len(np.unique(labels)) == len(labels) > 1:
        return np.zeros(len(labels))
    with config_context(working_memory=WORKING_MEMORY_MIB):
        return np.asarray(silhouette_samples(np.asarray(points, np.float64), labels))


def compute_neighbourhood_hit(points: Floats, labels: NDArray[Any]) -> Floats:
    """Return the (n,) fraction of each point's nearest neighbours that share its label."""
    return np.asarray((labels[_find_neighbours(points)] == labels[:, None]).mean(axis=1))


def compute_trustworthiness(original: Floats, projected: Floats) -> Floats:
    """Return (n,) values, which are 1 where the projected neighbours are original neighbours."""
    neighbours = _find_neighbours(projected)
    point_count, k = neighbours.shape

    def rank_neighbours(distances: Floats, start: int) -> RowIndices:
        np.fill_diagonal(distances[:, start : start + len(distances)], np.inf)
        to_neighbours = np.take_along_axis(distances, neighbours[start:][: len(distances)], axis=1)
        return np.asarray((distances[:, None] < to_neighbours[..., None]).sum(axis=2) + 1)

    chunks = pairwise_distances_chunked(
        np.asarray(original, np.float64),
        reduce_func=rank_neighbours,
        working_memory=WORKING_MEMORY_MIB,
    )
    max_penalty = k * (2 * point_count - 3 * k - 1) / 2
    return np.asarray(1 - np.maximum(np.vstack(list(chunks)) - k, 0).sum(axis=1) / max_penalty)


def compute_continuity(original: Floats, projected: Floats) -> Floats:
    """Return (n,) values, which are 1 where the original neighbours are projected neighbours."""
    return compute_trustworthiness(projected, original)


def compute_normalised_stress(original: Floats, projected: Floats) -> Floats:
    """Return the (n,) normalised stress at the optimal scale of `projected`. Its mean is 0 to 1.

    Memory use is O(n²), so n should be a few thousand at most.
    """
    expected, actual = (
        euclidean_distances(np.asarray(points, np.float64)) for points in (original, projected)
    )
    scale = np.vdot(expected, actual) / (np.vdot(actual, actual) or 1)
    errors = ((expected - scale * actual) ** 2).sum(axis=1)
    return np.asarray(len(expected) * errors / (np.vdot(expected, expected) or 1))


def compute_shepard_diagram(original: Floats, projected: Floats) -> ShepardDiagram:
    """Return the distances of up to `MAX_SHEPARD_PAIRS` pairs, and their Spearman correlation.

    The correlation is 0 if either set of distances is constant.
    """
    rows, columns = np.triu_indices(len(original), 1)
    rng = np.random.default_rng(0)
    pairs = rng.choice(len(rows), min(len(rows), MAX_SHEPARD_PAIRS), replace=False)
    expected, actual = (
        np.linalg.norm(points[rows[pairs]] - points[columns[pairs]], axis=1).astype(np.float64)
        for points in (original, projected)
    )
    is_defined = np.ptp(expected) > 0 and np.ptp(actual) > 0
    correlation = float(spearmanr(expected, actual).statistic) if is_defined else 0.0
    return ShepardDiagram(expected, actual, correlation)


def _find_neighbours(points: Floats) -> RowIndices:
    # Trustworthiness is defined only for k < n / 2.
    k = max(1, min(NEIGHBOUR_COUNT, (len(points) - 1) // 2))
    return np.asarray(NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False))
