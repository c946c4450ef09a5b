"""Error rates of one trained model, with frozen and with adaptive profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.rates import compute_eer, compute_verdict_rate
from model.evaluation.splits import MIN_TEST_ATTEMPTS
from model.evaluation.trials import (
    ScoresByUser,
    TrialKind,
    TrialSet,
    build_trials,
    compute_eers,
    interleave_trials,
)
from model.stream import ScoredRows
from model.verdict import Verdict


@dataclass(frozen=True)
class AccuracyResult:
    """The error rates of one split, with the trials that they were measured on."""

    metrics: MetricsByUser
    by_sitting: Mapping[int, MetricsByUser]
    trials: Mapping[str, TrialSet]
    scores: ScoresByUser  # of `trials`, with frozen profiles


def evaluate_accuracy(context: EvaluationContext, *, seed: int = 0) -> AccuracyResult:
    """Return each user's EERs, and their verdict rates on a stream with adaptation."""
    rng = np.random.default_rng(seed)
    trials = build_trials(context.split, seed)
    frozen_scores = context.score_trials(trials)
    streams = {
        user: interleave_trials(user_trials, context.split.data.person, rng)
        for user, user_trials in trials.items()
    }
    adaptive = {
        user: context.decide_rows(context.build_user_profile(user), stream.rows, adapt=True)
        for user, stream in streams.items()
    }
    adaptive_scores = {user: scored.score for user, scored in adaptive.items()}
    verdict_rates = {user: _compute_verdict_rates(streams[user], adaptive[user]) for user in trials}
    metrics = (
        compute_eers(trials, frozen_scores)
        | compute_eers(streams, adaptive_scores, "_adaptive")
        | group_by_metric(verdict_rates)
        | _compute_unseen_user_eer(context, seed)
    )
    by_sitting = _compute_eer_by_sitting(
        context, {"frozen": (trials, frozen_scores), "adaptive": (streams, adaptive_scores)}
    )
    return AccuracyResult(metrics, by_sitting, trials, frozen_scores)


def _compute_verdict_rates(stream: TrialSet, scored: ScoredRows) -> dict[str, float]:
    return {
        f"{prefix}_{verdict}": compute_verdict_rate(scored.verdict[stream.kind == kind], verdict)
        for prefix, kind in (("strangers", TrialKind.PRACTISED), ("genuine", TrialKind.GENUINE))
        for verdict in (Verdict.ACCEPTED, Verdict.FLAGGED)
    }


def _compute_unseen_user_eer(context: EvaluationContext, seed: int) -> MetricsByUser:
    unseen = replace(context, split=context.split.make_unseen_user_split())
    trials = build_trials(unseen.split, seed)
    eers = compute_eers(trials, unseen.score_trials(trials))
    return {"eer_newcomer": eers["eer_practised"]} if "eer_practised" in eers else {}


def _compute_eer_by_sitting(
    context: EvaluationContext, series: Mapping[str, tuple[Mapping[str, TrialSet], ScoresByUser]]
) -> dict[int, MetricsByUser]:
    """Return the EER of each sitting's genuine attempts against all practised impostors."""
    split = context.split
    eers: dict[int, MetricsByUser] = {}
    for user in split.users:
        sittings = split.get_sitting_numbers(user)[-len(split.test_rows[user]) :]
        numbers, counts = np.unique(sittings, return_counts=True)
        for name, (trials, scores) in series.items():
            genuine = scores[user][trials[user].kind == TrialKind.GENUINE]
            impostor = scores[user][trials[user].kind == TrialKind.PRACTISED]
            for number in numbers[counts >= MIN_TEST_ATTEMPTS].tolist():
                by_user = eers.setdefault(number, {}).setdefault(name, {})
                by_user[user] = compute_eer(genuine[sittings == number], impostor)
    return eers
