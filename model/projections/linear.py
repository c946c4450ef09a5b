"""Koren and Carmel's weighted linear projections: one eigenproblem, with different weights.

Each pair of points has a repulsion weight, and may have an attraction weight. The axes maximise the
ratio of the repulsion-weighted scatter to the attraction-weighted scatter.
"""

import numpy as np
lazy from sklearn.metrics import euclidean_distances

from model.arrays import Floats, RowIndices

# Regularises directions in which the attraction scatter is zero.
RIDGE = 1e-3
# As a fraction of the mean distance. Duplicate points would otherwise get infinite weight.
MIN_DISTANCE = 0.01


def compute_weighted_axes(
    points: Floats, dimensions: int, repulsion: Floats | None, attraction: Floats | None = None
) -> Floats:
    """Return the (D, `dimensions`) projection axes for (n, D) `points`.

    The weights are (n, n). `repulsion=None` weights all pairs equally, and `attraction=None` gives
    orthogonal axes.
    """
    scatter = _compute_scatter(points, repulsion)
    basis = np.eye(points.shape[1])
    if attraction is not None:
        eigenvalues, eigenvectors = np.linalg.eigh(_compute_scatter(points, attraction))
        basis = eigenvectors / np.sqrt(
            eigenvalues.clip(min=0) + (RIDGE * abs(eigenvalues.mean()) or 1)
        )
    axes = basis @ np.linalg.eigh(basis.T @ scatter @ basis)[1][:, ::-1][:, :dimensions]
    # An eigenvector's sign is arbitrary, so fix it to get the same result on every machine.
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], axis=0)
    return np.asarray(axes * np.sign(largest))


def compute_inverse_distance_weights(points: Floats, power: float) -> Floats:
    """Return (n, n) weights of 1 / distance ** `power`, which limit the influence of outliers."""
    distances = euclidean_distances(points)
    return np.asarray((distances / (distances.mean() or 1)).clip(min=MIN_DISTANCE) ** -power)


def decay_intra_class_weights(weights: Floats, labels: RowIndices, decay: float) -> Floats:
    """Return the (n, n) `weights`, multiplied by `decay` for pairs with the same label."""
    return np.asarray(weights * np.where(labels[:, None] == labels, decay, 1))


def decay_inter_class_weights(weights: Floats, labels: RowIndices, decay: float) -> Floats:
    """Return the (n, n) `weights`, multiplied by `decay` for pairs with different labels."""
    return np.asarray(weights * np.where(labels[:, None] == labels, 1, decay))


def _compute_scatter(points: Floats, weights: Floats | None) -> Floats:
    """Return X'LX for the Laplacian L of `weights`: the weighted sum of pairwise outer products."""
    centred = points - points.mean(axis=0)
    if weights is None:
        return np.asarray(len(points) * centred.T @ centred)
    return np.asarray(centred.T @ (weights.sum(axis=1)[:, None] * centred - weights @ centred))
