"""Map metrics: separation of users, preservation of distances, and stability."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

from model.arrays import Floats, RowIndices
from model.bundle import Model
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, ValueByUser
from model.evaluation.map_agreement import add_unseen_users, evaluate_map_agreement
from model.evaluation.splits import MIN_TEST_ATTEMPTS, Split, concatenate_rows, sample_rows
from model.features import compute_durations
from model.projections.quality import (
    NEIGHBOUR_COUNT,
    compute_neighbourhood_hit,
    compute_shepard_diagram,
    compute_silhouette,
    compute_trustworthiness,
)

# These metrics are quadratic in the number of points.
MAX_POINT_COUNT = 12_000
MAX_RANKED_POINT_COUNT = 3000
# Recall falls as the clouds get denser, so it is measured on a fixed number of attempts a user.
RECALL_ATTEMPTS_PER_USER = 70
RECALL_NEIGHBOUR_COUNT = 10
MAX_CORRELATED_ATTEMPTS = 250  # of one user
MIN_CORRELATED_USERS = 4
JITTER_MS = 5.0
CLOCK_STEPS_MS = (1, 16)

type _RowsByUser = Mapping[str, RowIndices]


def evaluate_map_quality(context: EvaluationContext) -> MetricsByUser:
    """Return the map metrics of the users' test attempts, or none with fewer than two users."""
    if len(context.split.users) < 2:
        return {}
    rows = _sample_test_rows(context.split, context.split.users)
    points = context.model.project(context.features[concatenate_rows(rows.values())])
    labels = _make_labels(rows)
    return {
        "map_silhouette": _aggregate_by_user(rows, compute_silhouette(points, labels)),
        "map_neighbourhood_hit": _aggregate_by_user(
            rows, compute_neighbourhood_hit(points, labels)
        ),
        **_evaluate_trustworthiness(context),
        **_evaluate_distances(context, rows, points),
        **_evaluate_recall(context),
        **_evaluate_enrolment_shift(context, rows, points),
        **_evaluate_stability(context, rows),
        **evaluate_map_agreement(context),
    }


def evaluate_map_shift(context: EvaluationContext, retrained: Model) -> MetricsByUser:
    """Return each cluster's shift on retraining, in map diagonals, and new users' silhouettes."""
    split = context.split
    rows = _sample_test_rows(split, split.users)
    old_points, new_points = (
        _project_rows(each, split, rows) for each in (context.model, retrained)
    )
    metrics = {"map_shift_on_retraining": _compute_shifts(rows, old_points, new_points)}
    if added_users := split.make_unseen_user_split().users:
        rows = _sample_test_rows(split, (*split.users, *added_users))
        points = _project_rows(retrained, split, rows)
        silhouettes = _aggregate_by_user(rows, compute_silhouette(points, _make_labels(rows)))
        metrics["map_newcomer_silhouette"] = {user: silhouettes[user] for user in added_users}
    return metrics


def _evaluate_trustworthiness(context: EvaluationContext) -> MetricsByUser:
    rows = _sample_test_rows(context.split, context.split.users, MAX_RANKED_POINT_COUNT)
    features = context.features[concatenate_rows(rows.values())]
    if len(features) <= 2 * NEIGHBOUR_COUNT:
        return {}
    values = compute_trustworthiness(features.embedding, context.model.project(features))
    return {"map_trustworthiness": _aggregate_by_user(rows, values)}


def _evaluate_distances(
    context: EvaluationContext, rows: _RowsByUser, points: Floats
) -> MetricsByUser:
    """Return the rank correlations of map and embedding distances, and the clouds' radii."""
    labels, centres = _make_labels(rows), _compute_centres(rows, points)
    embeddings = [context.features.embedding[user_rows] for user_rows in rows.values()]
    separations = cdist(centres, centres)
    spacing = np.median(np.sort(separations, axis=1)[:, 1])
    within, radii = {}, {}
    for index, user in enumerate(rows):
        cloud = points[labels == index]
        sample = slice(None, None, 1 + len(cloud) // MAX_CORRELATED_ATTEMPTS)
        diagram = compute_shepard_diagram(embeddings[index][sample], cloud[sample])
        within[user] = diagram.rank_correlation
        radii[user] = float(np.median(np.linalg.norm(cloud - centres[index], axis=1)) / spacing)
    metrics = {"map_within_user_correlation": within, "map_cluster_radius": radii}
    if len(rows) >= MIN_CORRELATED_USERS:
        means = np.array([each.mean(axis=0) for each in embeddings])
        expected = cdist(means, means)
        metrics["map_between_user_correlation"] = {
            user: _compute_rank_correlation(
                np.delete(expected[index], index), np.delete(separations[index], index)
            )
            for index, user in enumerate(rows)
        }
    return metrics


def _evaluate_recall(context: EvaluationContext) -> MetricsByUser:
    """Return the fraction of each attempt's nearest embeddings that are nearest on the map too."""
    users = context.split.users
    max_total = min(MAX_POINT_COUNT, RECALL_ATTEMPTS_PER_USER * len(users))
    rows = _sample_test_rows(context.split, users, max_total)
    features = context.features[concatenate_rows(rows.values())]
    if len(features) <= 2 * RECALL_NEIGHBOUR_COUNT:
        return {}
    expected, actual = (
        NearestNeighbors(n_neighbors=RECALL_NEIGHBOUR_COUNT).fit(each).kneighbors()[1]
        for each in (features.embedding, context.model.project(features))
    )
    recall = (expected[:, :, None] == actual[:, None]).any(axis=2).mean(axis=1)
    return {"map_neighbour_recall": _aggregate_by_user(rows, recall)}


def _evaluate_enrolment_shift(
    context: EvaluationContext, rows: _RowsByUser, points: Floats
) -> MetricsByUser:
    """Return each cluster's shift, in map diagonals, when new users' clouds are added."""
    if not context.split.make_unseen_user_split().users:
        return {}
    new_points = _project_rows(add_unseen_users(context), context.split, rows)
    return {"map_shift_on_enrolment": _compute_shifts(rows, points, new_points)}


def _compute_shifts(rows: _RowsByUser, old_points: Floats, new_points: Floats) -> ValueByUser:
    old_centres = _compute_centres(rows, old_points)
    distances = np.linalg.norm(_compute_centres(rows, new_points) - old_centres, axis=1)
    return dict(zip(rows, (distances / _compute_diagonal(old_centres)).tolist(), strict=True))


def _evaluate_stability(context: EvaluationContext, rows: _RowsByUser) -> MetricsByUser:
    """Return how far attempts move under jitter and under coarser clocks, in map diagonals."""
    model, rng = context.model, np.random.default_rng(0)
    keys_ms = context.split.data.keys_ms[concatenate_rows(rows.values())]
    perturbations = {"jitter": keys_ms + rng.normal(0, JITTER_MS, keys_ms.shape)}
    for step_ms in CLOCK_STEPS_MS:
        phase = rng.random((len(keys_ms), 1, 1))
        perturbations[f"{step_ms}_ms_clock"] = np.floor(keys_ms / step_ms + phase) * step_ms
    points = model.project(model.encode(keys_ms))
    diagonal = _compute_diagonal(_compute_centres(rows, points))
    metrics = {}
    for name, perturbed_ms in perturbations.items():
        features = model.encode_durations(compute_durations(perturbed_ms).clip(min=0))
        shifts = np.linalg.norm(model.project(features) - points, axis=1) / diagonal
        metrics[f"map_move_by_{name}"] = _aggregate_by_user(rows, shifts)
    return metrics


def _sample_test_rows(
    split: Split, users: Sequence[str], max_total: int = MAX_POINT_COUNT
) -> _RowsByUser:
    rng = np.random.default_rng(0)
    row_count = max(MIN_TEST_ATTEMPTS, max_total // len(users))
    return {user: sample_rows(row_count, split.test_rows[user], rng) for user in users}


def _project_rows(model: Model, split: Split, rows: _RowsByUser) -> Floats:
    return model.project(model.encode(split.data.keys_ms[concatenate_rows(rows.values())]))


def _make_labels(rows: _RowsByUser) -> RowIndices:
    """Return the index of the user of each of the concatenated rows."""
    return np.repeat(np.arange(len(rows)), [len(user_rows) for user_rows in rows.values()])


def _aggregate_by_user(rows: _RowsByUser, values: Floats) -> ValueByUser:
    """Return each user's mean of `values`, which has one entry per concatenated row."""
    labels = _make_labels(rows)
    return {user: float(values[labels == index].mean()) for index, user in enumerate(rows)}


def _compute_centres(rows: _RowsByUser, points: Floats) -> Floats:
    labels = _make_labels(rows)
    return np.array([np.median(points[labels == index], axis=0) for index in range(len(rows))])


def _compute_rank_correlation(expected: Floats, actual: Floats) -> float:
    return float(spearmanr(expected, actual).statistic) if np.ptp(actual) > 0 else 0.0


def _compute_diagonal(centres: Floats) -> float:
    return float(np.linalg.norm(np.ptp(centres, axis=0)))
