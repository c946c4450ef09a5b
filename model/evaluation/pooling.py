"""Pooling of the folds' per-user values into estimates, curves and tables."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from model.arrays import Floats
from model.evaluation.det import compute_mean_det
from model.evaluation.estimate import (
    Estimate,
    MetricsByUser,
    ValueByUser,
    bootstrap_user_mean,
    compute_conservative_interval,
    group_by_metric,
    group_values_by_user,
)
from model.evaluation.fold import FoldResult
from model.evaluation.forgery import FORGERY_METRICS
from model.evaluation.results import (
    KEYATLAS_METHOD,
    DetCurve,
    MethodResult,
    TrendPoint,
    UserMetrics,
)
from model.evaluation.shared_threshold import estimate_pooled_rates
from model.evaluation.trials import IMPOSTOR_KINDS, TrialKind, compute_eers

RANKING_METRIC = "eer_practised"


def estimate_metrics(folds: Iterable[MetricsByUser]) -> dict[str, Estimate]:
    """Return each metric's mean over users and folds, with its interval."""
    return {name: _estimate_metric(name, values) for name, values in _group_folds(folds).items()}


def rank_users(folds: Sequence[FoldResult]) -> tuple[UserMetrics, ...]:
    """Return each user's metrics, averaged over folds, by descending `RANKING_METRIC`."""
    means = {
        name: {user: float(np.mean(values)) for user, values in group_values_by_user(group).items()}
        for name, group in _group_folds(fold.metrics for fold in folds).items()
    }
    metrics_by_user = group_by_metric(means)  # the same transposition, in reverse
    ranking = means[RANKING_METRIC]
    users = sorted(ranking, key=ranking.__getitem__, reverse=True)
    return tuple(UserMetrics(user, metrics_by_user[user]) for user in users)


def compute_trends(
    folds: Sequence[Mapping[int, MetricsByUser]],
) -> dict[str, tuple[TrendPoint, ...]]:
    """Return each series' pooled points in ascending x. Series with one point are omitted."""
    series: dict[str, list[TrendPoint]] = {}
    for x in sorted({x for fold in folds for x in fold}):
        for name, values in _group_folds(fold[x] for fold in folds if x in fold).items():
            point = TrendPoint(x, len(group_values_by_user(values)), bootstrap_user_mean(values))
            series.setdefault(name, []).append(point)
    return {name: tuple(points) for name, points in series.items() if len(points) > 1}


def compute_pooled_dets(folds: Sequence[FoldResult]) -> dict[str, DetCurve]:
    """Return a DET curve per impostor kind, with one threshold for all users and folds.

    Score normalisation makes risks comparable between users and models.
    """
    curves = {}
    for kind in IMPOSTOR_KINDS:
        if pairs := _collect_score_pairs(folds, KEYATLAS_METHOD, kind):
            genuine, impostor = map(np.concatenate, zip(*pairs, strict=True))
            curves[kind.value] = compute_mean_det([(genuine, impostor)])
    return curves


def estimate_shared_threshold_metrics(folds: Sequence[FoldResult]) -> dict[str, Estimate]:
    """Return the error rates against practised impostors, with one threshold for all users."""
    pairs: dict[str, list[tuple[Floats, Floats]]] = {}
    for fold in folds:
        for user, trials in fold.accuracy.trials.items():
            scores = fold.accuracy.scores[user]
            pairs.setdefault(user, []).append(
                (
                    scores[trials.kind == TrialKind.GENUINE],
                    scores[trials.kind == TrialKind.PRACTISED],
                )
            )
    return estimate_pooled_rates(
        {
            user: (
                np.concatenate([genuine for genuine, _ in user_pairs]),
                np.concatenate([impostor for _, impostor in user_pairs]),
            )
            for user, user_pairs in pairs.items()
        }
    )


def compare_methods(folds: Sequence[FoldResult], names: Sequence[str]) -> tuple[MethodResult, ...]:
    """Return the results of keyatlas and then of each named baseline, or none without names."""
    if not names:
        return ()
    return tuple(_summarise_method(folds, name) for name in (KEYATLAS_METHOD, *names))


def _group_folds(folds: Iterable[MetricsByUser]) -> dict[str, list[ValueByUser]]:
    groups: dict[str, list[ValueByUser]] = {}
    for metrics in folds:
        for name, values in metrics.items():
            groups.setdefault(name, []).append(values)
    return groups


def _estimate_metric(name: str, folds: Sequence[ValueByUser]) -> Estimate:
    if name in FORGERY_METRICS:  # each user is one Bernoulli trial
        return compute_conservative_interval(folds, len(group_values_by_user(folds)))
    return bootstrap_user_mean(folds)


def _collect_score_pairs(
    folds: Sequence[FoldResult], method: str, kind: TrialKind
) -> list[tuple[Floats, Floats]]:
    """Return one method's genuine and impostor scores for each user in each fold."""
    return [
        (scores[trials.kind == TrialKind.GENUINE], scores[trials.kind == kind])
        for fold in folds
        for user, trials in fold.accuracy.trials.items()
        if (trials.kind == kind).any()
        for scores in [fold.scores[method][user]]
    ]


def _summarise_method(folds: Sequence[FoldResult], method: str) -> MethodResult:
    eers = [compute_eers(fold.accuracy.trials, fold.scores[method]) for fold in folds]
    differences = [
        {
            user: fold_eers[RANKING_METRIC][user] - reference_eer
            for user, reference_eer in fold.metrics[RANKING_METRIC].items()
        }
        for fold_eers, fold in zip(eers, folds, strict=True)
    ]
    det = compute_mean_det(_collect_score_pairs(folds, method, TrialKind.PRACTISED))
    return MethodResult(method, estimate_metrics(eers), bootstrap_user_mean(differences), det)
