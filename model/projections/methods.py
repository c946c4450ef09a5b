"""The projection methods by name. Libraries are imported on first use, which is slow for UMAP."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np
lazy from sklearn.manifold import TSNE, Isomap, LocallyLinearEmbedding, smacof
lazy from sklearn.metrics import euclidean_distances

from model.arrays import Floats, RowIndices
from model.projections.hypernp import HyperNP
from model.projections.linear import (
    compute_inverse_distance_weights,
    compute_weighted_axes,
    decay_inter_class_weights,
    decay_intra_class_weights,
)
from model.projections.tsne import clamp_perplexity
lazy from model.projections.ssnp import SSNP

UNLABELLED = -1
DEFAULT_PERPLEXITY = 30


@dataclass(frozen=True)
class ProjectionSettings:
    """The hyperparameters of all methods. Each method reads only its own."""

    dimensions: int = 2
    seed: int = 0
    # The perplexity for t-SNE. None selects the method's default.
    neighbours: int | None = None
    # UMAP: the minimum distance between projected points.
    min_dist: float = 0.1
    # MDS: the number of SMACOF iterations.
    max_iter: int = 100
    # Linear methods: pairs are weighted by 1 / distance ** robustness. For `decay`, see
    # `decay_intra_class_weights`.
    robustness: float = 1.0
    decay: float = 0.0
    # (n,) class indices. An UNLABELLED point is projected, but does not influence the axes.
    labels: RowIndices | None = None
    # (n, n) repulsion weights for "weighted PCA".
    dissimilarities: Floats | None = None

    def clamp_neighbour_count(self, point_count: int, default: int) -> int:
        """Return `neighbours` or `default`, clamped to what `point_count` points support."""
        return clamp_perplexity(self.neighbours or default, point_count)


def run_smacof(dissimilarities: Floats, initial: Floats, max_iter: int) -> Floats:
    """Return the metric MDS layout of (n, n) `dissimilarities`, from the (n, d) `initial` one."""
    # Rounding can leave a distance matrix slightly asymmetric, which `smacof` rejects.
    symmetric = (dissimilarities + dissimilarities.T) / 2
    layout, _ = smacof(symmetric, init=initial, n_init=1, max_iter=max_iter, eps=0)
    return np.asarray(layout)


def _project_onto(axes: Floats, points: Floats) -> Floats:
    return np.asarray((points - points.mean(axis=0)) @ axes)


def _run_pca(points: Floats, settings: ProjectionSettings) -> Floats:
    return _project_onto(compute_weighted_axes(points, settings.dimensions, None), points)


def _run_weighted_pca(points: Floats, settings: ProjectionSettings) -> Floats:
    return _project_onto(
        compute_weighted_axes(points, settings.dimensions, settings.dissimilarities), points
    )


def _run_normalised_pca(points: Floats, settings: ProjectionSettings) -> Floats:
    repulsion = compute_inverse_distance_weights(points, settings.robustness)
    return _project_onto(compute_weighted_axes(points, settings.dimensions, repulsion), points)


def _run_supervised(kind: str, points: Floats, settings: ProjectionSettings) -> Floats:
    if settings.labels is None:
        raise ValueError(f"The {kind!r} projection requires settings.labels, which is None.")
    is_labelled = settings.labels != UNLABELLED
    labelled_points, labels = points[is_labelled], settings.labels[is_labelled]
    weights = compute_inverse_distance_weights(labelled_points, settings.robustness)
    inter_class = decay_intra_class_weights(weights, labels, settings.decay)
    intra_class, uniform = (
        decay_inter_class_weights(weights, labels, settings.decay),
        np.ones_like(weights),
    )
    repulsion, attraction = {
        "supervised": (inter_class, None),
        "repulsion": (inter_class, uniform),
        "attraction": (uniform, intra_class),
        "ratio": (inter_class, intra_class),
    }[kind]
    return _project_onto(
        compute_weighted_axes(labelled_points, settings.dimensions, repulsion, attraction), points
    )


def _run_mds(points: Floats, settings: ProjectionSettings) -> Floats:
    return run_smacof(euclidean_distances(points), _run_pca(points, settings), settings.max_iter)


def _run_isomap(points: Floats, settings: ProjectionSettings) -> Floats:
    method = Isomap(
        n_neighbors=settings.clamp_neighbour_count(len(points), default=15),
        n_components=settings.dimensions,
        eigen_solver="dense",  # ARPACK starts from a random vector, and Isomap takes no seed
    )
    with warnings.catch_warnings():
        # Well separated clusters give a disconnected graph. Isomap connects it, with a warning.
        warnings.simplefilter("ignore")
        return np.asarray(method.fit_transform(points))


def _run_lle(points: Floats, settings: ProjectionSettings) -> Floats:
    method = LocallyLinearEmbedding(
        n_neighbors=settings.clamp_neighbour_count(len(points), default=15),
        n_components=settings.dimensions,
        # ARPACK fails on the singular matrix that well separated clusters give.
        eigen_solver="dense",
    )
    return np.asarray(method.fit_transform(points))


def _run_umap(points: Floats, settings: ProjectionSettings) -> Floats:
    # Imported by name, because its type annotations are incomplete.
    method = import_module("umap").UMAP(
        n_neighbors=settings.clamp_neighbour_count(len(points), default=15),
        n_components=settings.dimensions,
        min_dist=settings.min_dist,
        random_state=settings.seed,
        n_jobs=1,  # required when random_state is set
        compatibility_layout=True,  # pinned, because the library's default is due to change
    )
    return np.asarray(method.fit_transform(points))


def _run_tsne(points: Floats, settings: ProjectionSettings) -> Floats:
    perplexity = settings.clamp_neighbour_count(len(points), default=DEFAULT_PERPLEXITY)
    method = TSNE(settings.dimensions, perplexity=perplexity, random_state=settings.seed)
    return np.asarray(method.fit_transform(points))


def _run_hypernp(points: Floats, settings: ProjectionSettings) -> Floats:
    perplexity = settings.clamp_neighbour_count(len(points), default=DEFAULT_PERPLEXITY)
    return HyperNP.fit(points, settings.dimensions, settings.seed).transform(points, perplexity)


def _run_ssnp(points: Floats, settings: ProjectionSettings) -> Floats:
    return SSNP.fit(points, settings.dimensions, settings.seed).transform(points)


PROJECTIONS: dict[str, Callable[[Floats, ProjectionSettings], Floats]] = {
    "PCA": _run_pca,
    "t-SNE": _run_tsne,
    "HyperNP": _run_hypernp,
    "SSNP": _run_ssnp,
    "UMAP": _run_umap,
    "LLE": _run_lle,
    "Isomap": _run_isomap,
    "MDS": _run_mds,
    "weighted PCA": _run_weighted_pca,
    "normalised PCA": _run_normalised_pca,
    "supervised PCA": partial(_run_supervised, "supervised"),
    "repulsion": partial(_run_supervised, "repulsion"),
    "attraction": partial(_run_supervised, "attraction"),
    "ratio": partial(_run_supervised, "ratio"),
}
# The methods that the evaluation report compares.
REPORTED_METHODS = ("PCA", "LLE", "UMAP", "t-SNE")
DEFAULT_SETTINGS = ProjectionSettings()


def project(method: str, points: Floats, settings: ProjectionSettings = DEFAULT_SETTINGS) -> Floats:
    """Return the (n, `settings.dimensions`) projection of (n, D) `points` by `method`."""
    return np.asarray(PROJECTIONS[method](np.asarray(points, np.float64), settings), np.float64)
