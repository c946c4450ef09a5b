"""The functions that compute the Explore page's views. The worker subprocess imports them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from sklearn.neighbors import KNeighborsClassifier

from keyatlas.core.errors import ConflictError
from model.arrays import Floats, RowIndices
from model.progress import Progress
from model.projections import quality
from model.projections.grid import Grid
from model.projections.hypernp import HyperNP
from model.projections.methods import DEFAULT_PERPLEXITY, UNLABELLED, ProjectionSettings, project
from model.projections.tsne import clamp_perplexity
lazy from keyatlas.features.verification.model_files import ModelFiles
lazy from model.profile import Profile
lazy from model.projections.drift import DriftLayout, compute_drift_layout
lazy from model.projections.optmap import OptMap, compute_optmap
lazy from model.projections.ssnp import SSNP

SLIDER_PERPLEXITIES = (5, 7, 10, 15, 20, 30, 45, 70, 100)
DECISION_MAP_SIZE = 90
MAX_PLOTTED_PAIRS = 1500
UMAP_LOADING_STAGE = "Loading and compiling UMAP, which takes over a minute the first time"


@dataclass(frozen=True)
class ProjectionQuality:
    """Mean quality metrics.

    `silhouette` and `neighbourhood_hit` use only enrolment and accepted logins, and need two users.
    """

    silhouette: float | None
    neighbourhood_hit: float | None
    trustworthiness: float
    continuity: float
    stress: float
    rank_correlation: float


@dataclass(frozen=True)
class DecisionMap:
    """Whose typing each cell's inverse projection resembles. Matrices have a row per `y`.

    `attempts` holds the index of one attempt by that user, and `confidence` their share of the
    vote. `agreement` is the fraction of attempts whose user the round trip through the projection
    preserves, and `explained_variance` the fraction of the variance that it preserves.
    """

    x: list[float]
    y: list[float]
    attempts: list[list[int]]
    confidence: list[list[float]]
    agreement: float
    explained_variance: float


@dataclass(frozen=True)
class Projection:
    """Per-attempt values in order of `seq`. `shepard` holds (original, projected) distances.

    HyperNP has `by_perplexity`. SSNP of two or more users in two dimensions has `decision_map`.
    """

    positions: list[list[float]]
    quality: ProjectionQuality
    stress: list[float]
    false_neighbours: list[float]
    missed_neighbours: list[float]
    shepard: list[list[float]]
    by_perplexity: dict[int, Projection] = field(default_factory=dict)
    decision_map: DecisionMap | None = None


def project_and_measure(
    method: str, points: Floats, settings: ProjectionSettings, progress: Progress
) -> Projection:
    """Return the projection of (n, D) `points` by `method`, with its metrics."""
    progress(
        UMAP_LOADING_STAGE if method == "UMAP" else f"Projecting {len(points):,} attempts", 0.2
    )
    if method == "HyperNP":
        return _project_by_hypernp(points, settings, progress)
    if method == "SSNP":
        return _project_by_ssnp(points, settings)
    try:
        layout = np.asarray_chkfinite(project(method, points, settings))
    except ValueError as error:
        raise ConflictError(
            f"{method} found no layout for these attempts. Try more of them, or another method."
        ) from error
    layout = (layout - layout.mean(axis=0)) / (layout.std(axis=0).max() or 1)

    progress("Measuring the projection's quality", 0.9)
    return _measure_layout(points, layout, settings)


def map_risk(files: ModelFiles, profile: Profile, path_ms: Floats, progress: Progress) -> OptMap:
    """Return `compute_optmap` under the model in `files`."""
    progress("Scoring the map", 0.4)
    return compute_optmap(files.load(), profile, path_ms)


def project_drift(points: Floats, references: Floats, progress: Progress) -> DriftLayout:
    """Return `compute_drift_layout`, reporting progress."""
    progress("Projecting each period", 0.4)
    return compute_drift_layout(points, references)


def round_to_list(values: Floats, decimals: int = 4) -> list[Any]:
    """Return `values` as nested lists, rounded so that their JSON is short."""
    return list(values.astype(np.float64).round(decimals).tolist())


def _project_by_hypernp(
    points: Floats, settings: ProjectionSettings, progress: Progress
) -> Projection:
    network = HyperNP.fit(points.astype(np.float64), settings.dimensions, settings.seed)
    progress("Measuring the projection's quality", 0.8)
    requested = settings.clamp_neighbour_count(len(points), default=DEFAULT_PERPLEXITY)
    perplexities = {requested, *(clamp_perplexity(p, len(points)) for p in SLIDER_PERPLEXITIES)}
    by_perplexity = {
        perplexity: _measure_layout(points, network.transform(points, perplexity), settings)
        for perplexity in sorted(perplexities)
    }
    return replace(by_perplexity[requested], by_perplexity=by_perplexity)


def _project_by_ssnp(points: Floats, settings: ProjectionSettings) -> Projection:
    network = SSNP.fit(points, settings.dimensions, settings.seed)
    layout = network.transform(points)
    projection = _measure_layout(points, layout, settings)
    if settings.labels is None or settings.dimensions != 2:
        return projection
    decision_map = _compute_decision_map(network, points, layout, settings.labels)
    return replace(projection, decision_map=decision_map)


def _compute_decision_map(
    network: SSNP, points: Floats, layout: Floats, labels: RowIndices
) -> DecisionMap:
    """Classify each cell's inverse projection by a vote of the nearest labelled `points`."""
    rows = np.flatnonzero(labels != UNLABELLED)
    classifier = KNeighborsClassifier(min(quality.NEIGHBOUR_COUNT, len(rows)))
    classifier.fit(points[rows], labels[rows])
    first_rows = rows[np.unique(labels[rows], return_index=True)[1]]
    grid = Grid.from_layout(layout, DECISION_MAP_SIZE)
    votes = classifier.predict_proba(network.inverse_transform(grid.list_positions()))
    decoded = network.inverse_transform(layout)
    return DecisionMap(
        x=round_to_list(grid.x),
        y=round_to_list(grid.y),
        attempts=grid.reshape_values(first_rows[votes.argmax(axis=1)]).tolist(),
        confidence=round_to_list(grid.reshape_values(votes.max(axis=1)), 2),
        agreement=float(classifier.score(decoded[rows], labels[rows])),
        explained_variance=float(
            1 - np.square(decoded - points).mean() / (points.var(axis=0).mean() or 1)
        ),
    )


def _measure_layout(points: Floats, layout: Floats, settings: ProjectionSettings) -> Projection:
    trustworthiness, continuity = (
        quality.compute_trustworthiness(points, layout),
        quality.compute_continuity(points, layout),
    )
    stress, shepard = (
        quality.compute_normalised_stress(points, layout),
        quality.compute_shepard_diagram(points, layout),
    )
    return Projection(
        positions=layout.round(5).tolist(),
        quality=ProjectionQuality(
            *_measure_class_separation(layout, settings),
            trustworthiness=float(trustworthiness.mean()),
            continuity=float(continuity.mean()),
            stress=float(stress.mean()),
            rank_correlation=shepard.rank_correlation,
        ),
        stress=stress.round(4).tolist(),
        false_neighbours=(1 - trustworthiness).round(4).tolist(),
        missed_neighbours=(1 - continuity).round(4).tolist(),
        shepard=np.c_[shepard.original, shepard.projected][:MAX_PLOTTED_PAIRS].round(3).tolist(),
    )


def _measure_class_separation(
    layout: Floats, settings: ProjectionSettings
) -> tuple[float | None, float | None]:
    if settings.labels is None:
        return None, None
    is_labelled = settings.labels != UNLABELLED
    positions, labels = layout[is_labelled], settings.labels[is_labelled]
    return (
        float(quality.compute_silhouette(positions, labels).mean()),
        float(quality.compute_neighbourhood_hit(positions, labels).mean()),
    )
