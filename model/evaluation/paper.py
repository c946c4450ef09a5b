"""A reproduction of the measurements of Kurasova, Budžys and Medvedev (Informatics 11, 2024)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats, RowIndices
from model.enrolment import Enrolment
from model.evaluation.baseline_features import compute_classic_timings
from model.evaluation.errors import InsufficientDataError
from model.evaluation.options import EvaluationOptions
from model.evaluation.paper_results import Reproduction, ScatterPanel, SilhouetteComparison
from model.evaluation.splits import (
    MIN_TEST_ATTEMPTS,
    MIN_USER_ATTEMPTS,
    Split,
    concatenate_rows,
    make_folds,
    sample_rows,
)
from model.evaluation.weighted_progress import WeightedProgress
from model.progress import Progress, ignore_progress
from model.projections.methods import REPORTED_METHODS, ProjectionSettings, project
from model.projections.quality import compute_silhouette
from model.training import TrainingSettings, train

RAW, EMBEDDINGS = "Raw timings", "Embeddings"
UNSCALED = "Raw timings in milliseconds"
CONTROL, MAP = "A 2-dimensional embedding", "The keyatlas map"
PUBLISHED = {RAW: 0.01, f"{RAW}, t-SNE": 0.064, EMBEDDINGS: 0.153, f"{EMBEDDINGS}, t-SNE": 0.190}
PUBLISHED_ONE_USER = (0.690, 0.645)
MAX_POINT_COUNT = 4000
ONE_USER_VIEW_COUNT = 8
MAX_VIEW_GROUP_SIZE = 400
TRAINING_COST, PROJECTION_COST, VIEW_COST = 3.0, 1.0, 0.15


def make_closed_set_split(data: Enrolment) -> Split:
    """Return a split without impostors. Raise `InsufficientDataError` for under two users."""
    split = make_folds(data)[0]
    users = tuple(filter(split.can_enrol, split.enrolment_rows))
    if len(users) < 2:
        raise InsufficientDataError(
            f"Reproducing the paper needs two people with {MIN_USER_ATTEMPTS} attempts each."
        )
    return replace(split, users=users, impostors=())


def reproduce_paper(
    split: Split, options: EvaluationOptions, progress: Progress = ignore_progress
) -> Reproduction:
    """Return the silhouettes and scatter plots of the paper's projections of `split`."""
    data, rng = split.data, np.random.default_rng(options.seed)
    settings = ProjectionSettings(seed=options.seed)
    viewed_users = rng.permutation(split.users)[:ONE_USER_VIEW_COUNT].tolist()
    projection_cost = (
        2 * (len(REPORTED_METHODS) + 1) * PROJECTION_COST + 2 * len(viewed_users) * VIEW_COST
    )
    tracker = WeightedProgress(progress, 2 * TRAINING_COST + projection_cost)

    spaces = _compute_feature_spaces(split, options, tracker)
    row_count = max(MIN_TEST_ATTEMPTS, MAX_POINT_COUNT // len(split.users))
    whole_rows = concatenate_rows(
        sample_rows(row_count, split.get_rows(user), rng) for user in split.users
    )
    held_out_rows = concatenate_rows(
        sample_rows(row_count, split.test_rows[user], rng) for user in split.users
    )
    whole_points, held_out_points = (
        {name: points[rows] for name, points in spaces.items()}
        for rows in (whole_rows, held_out_rows)
    )
    projection_labels = []
    for space in (RAW, EMBEDDINGS):
        for method in REPORTED_METHODS:
            projection_labels.append(label := f"{space}, {method}")
            tracker.begin_step(f"The paper: {label}", PROJECTION_COST)
            held_out_points[label] = project(method, held_out_points[space], settings)
        tracker.begin_step(f"The paper: {space}, t-SNE of all attempts", PROJECTION_COST)
        whole_points[f"{space}, t-SNE"] = project("t-SNE", whole_points[space], settings)

    def build_user_view(user: str, get_rows: Callable[[str], RowIndices]) -> ScatterPanel:
        tracker.begin_step("The paper: one user against the others", VIEW_COST)
        others = concatenate_rows(get_rows(other) for other in split.users if other != user)
        rows = concatenate_rows(
            sample_rows(MAX_VIEW_GROUP_SIZE, group, rng) for group in (get_rows(user), others)
        )
        points = project("t-SNE", spaces[EMBEDDINGS][rows], settings)
        return _build_panel(user, points, data.person[rows] == user)

    views = [build_user_view(user, split.test_rows.__getitem__) for user in viewed_users]
    whole_views = [build_user_view(user, split.get_rows) for user in viewed_users]
    tracker.finish()

    person = data.person[held_out_rows]
    return Reproduction(
        people=len(split.users),
        sample=len(held_out_rows),
        embedding_size=spaces[EMBEDDINGS].shape[1],
        comparisons=tuple(
            SilhouetteComparison(
                label,
                PUBLISHED.get(label),
                whole=float(
                    compute_silhouette(whole_points[label], data.person[whole_rows]).mean()
                ),
                held_out=float(compute_silhouette(held_out_points[label], person).mean()),
            )
            for label in (UNSCALED, *PUBLISHED, CONTROL, MAP)
        ),
        projections=tuple(
            _build_panel(label, held_out_points[label], person) for label in projection_labels
        ),
        controls=tuple(
            _build_panel(label, held_out_points[label], person) for label in (CONTROL, MAP)
        ),
        published_one_user=PUBLISHED_ONE_USER,
        one_user=tuple(sorted(views, key=lambda view: view.silhouette)),
        one_user_whole=tuple(sorted(view.silhouette for view in whole_views)),
        others_in_view=MAX_VIEW_GROUP_SIZE,
    )


def _compute_feature_spaces(
    split: Split, options: EvaluationOptions, tracker: WeightedProgress
) -> Mapping[str, Floats]:
    """Return the (n, dimensions) coordinates of all rows in each space that is compared."""
    keys_ms, settings = split.data.keys_ms, TrainingSettings(options.seed, options.effort)
    progress = tracker.begin_step("The paper: training", TRAINING_COST)
    model = train(split.get_enrolment(), settings, progress=progress)
    progress = tracker.begin_step("The paper: training the 2-dimensional control", TRAINING_COST)
    control_settings = replace(settings, embedding_size=2, with_map=False)
    control = train(split.get_enrolment(), control_settings, progress=progress)
    features, timings_ms = model.encode(keys_ms), compute_classic_timings(keys_ms)
    return {
        RAW: (timings_ms - timings_ms.mean(axis=0)) / timings_ms.std(axis=0).clip(min=1e-9),
        UNSCALED: timings_ms,
        EMBEDDINGS: features.embedding,
        CONTROL: control.encode(keys_ms).embedding,
        MAP: model.project(features),
    }


def _build_panel(title: str, points: Floats, groups: NDArray[Any]) -> ScatterPanel:
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    scaled = (500 + 1000 * (points - centre) / (np.ptp(points, axis=0).max() or 1)).round()
    dots = (
        " ".join(f"{x:z.0f},{y:z.0f}" for x, y in scaled[groups == group])
        for group in np.unique(groups)
    )
    return ScatterPanel(title, float(compute_silhouette(points, groups).mean()), tuple(dots))
