"""One user's drift: dynamic t-SNE of their attempts, period by period, among fixed references."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from sklearn.metrics import euclidean_distances

from model.arrays import Floats, RowIndices
from model.projections.trails import select_evenly_spaced
from model.projections.tsne import run_dynamic_tsne

MAX_PERIOD_COUNT = 8
MIN_PERIOD_ATTEMPTS = 10
MIN_DRIFT_ATTEMPTS = 2 * MIN_PERIOD_ATTEMPTS
MAX_TRAIL_COUNT = 24


@dataclass(frozen=True)
class DriftLayout:
    """The frames of one user's drift.

    `layouts` is (periods, 2 · `trail_count` + references, 2). Its rows are the period's attempts,
    then the first period's, then the references. `periods` holds each period's row indices, and
    `distances` the distance of its centroid from the first's, in RMS radii of the first period.
    """

    layouts: Floats
    trail_count: int
    periods: list[RowIndices]
    distances: Floats


def compute_drift_layout(points: Floats, references: Floats) -> DriftLayout:
    """Return the drift of a user's (n, D) `points`, oldest first, among (m, D) `references`.

    An attempt occurs in one period only, so a trail continues with the attempt that a minimum-cost
    matching pairs it with. Raises `ValueError` for under `MIN_DRIFT_ATTEMPTS` points.
    """
    if len(points) < MIN_DRIFT_ATTEMPTS:
        raise ValueError(f"points needs {MIN_DRIFT_ATTEMPTS} rows or more, not {len(points)}.")
    period_count = min(MAX_PERIOD_COUNT, len(points) // MIN_PERIOD_ATTEMPTS)
    periods = np.array_split(np.arange(len(points)), period_count)
    trail_count = min(MAX_TRAIL_COUNT, len(periods[-1]))
    matched = [points[select_evenly_spaced(periods[0], trail_count)]]
    for rows in periods[1:]:
        candidates = points[select_evenly_spaced(rows, trail_count)]
        _, order = linear_sum_assignment(euclidean_distances(matched[-1], candidates, squared=True))
        matched.append(candidates[order])
    layouts = run_dynamic_tsne([np.vstack([each, matched[0], references]) for each in matched])
    centroids = np.array([points[rows].mean(axis=0) for rows in periods])
    radius = np.sqrt(points[periods[0]].var(axis=0).sum()) or 1
    distances = np.linalg.norm(centroids - centroids[0], axis=1) / radius
    return DriftLayout(layouts, trail_count, periods, distances)
