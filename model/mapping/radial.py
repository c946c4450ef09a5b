"""A radial layout of one user's probes: the radius is the risk, so a threshold is a circle."""

import numpy as np

from model.arrays import Floats


def compute_radial_layout(embeddings: Floats, scores: Floats, centre: Floats) -> Floats:
    """Return (n, 2) positions for (n, D) `embeddings`, at radii equal to the (n,) `scores`.

    The angle comes from the first two principal components of the residuals from the (D,) `centre`,
    so attempts that differ from it in the same way share a direction.
    """
    centre = centre / np.linalg.norm(centre)
    residuals = embeddings - np.outer(embeddings @ centre, centre)
    residuals = residuals / np.linalg.norm(residuals, axis=1, keepdims=True).clip(min=1e-9)
    x, y = np.linalg.svd(residuals - residuals.mean(axis=0), full_matrices=False)[0].T[:2]
    angles = np.arctan2(y, x)
    return np.asarray(scores[:, None] * np.c_[np.cos(angles), np.sin(angles)])


def build_circle(radius: float, vertex_count: int = 180) -> Floats:
    """Return the (`vertex_count`, 2) vertices of a circle around the origin."""
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    return np.asarray(radius * np.c_[np.cos(angles), np.sin(angles)])
