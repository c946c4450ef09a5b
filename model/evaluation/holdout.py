"""Holdout assessment: error rates on a deployment's own enrolment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mean

import numpy as np

from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.evaluation.assessment import Assessment, ErrorRates, PersonAssessment
from model.evaluation.context import EvaluationContext
from model.evaluation.errors import InsufficientDataError
from model.evaluation.estimate import Estimate, compute_conservative_interval
from model.evaluation.options import EvaluationOptions
from model.evaluation.rates import compute_eer, compute_verdict_rate
from model.evaluation.splits import MIN_TEST_ATTEMPTS, Split, concatenate_rows
from model.evaluation.trials import TrialKind, TrialSet, build_trials
from model.evaluation.weaknesses import describe_weaknesses
from model.evaluation.weighted_progress import WeightedProgress
from model.progress import Progress, ignore_progress
from model.training import TrainingSettings, train
from model.verdict import Verdict, compute_thresholds

HOLDOUT_DIVISOR = 4  # holds out a quarter of each user's attempts, and a quarter of the users
ROUND_COUNT = 2  # with different impostors, so that everyone is a genuine user at least once
MIN_RELIABLE_IMPOSTOR_COUNT = 10
TRAINING_COST, SCORING_COST = 1.0, 0.1


@dataclass(frozen=True)
class _RoundResult:
    """One user's rates under one training. Rates without impostor trials are absent."""

    rates: Mapping[str, float]
    genuine_count: int
    impostor_count: int
    insider_count: int


def assess_holdout(
    enrolment: Enrolment, options: EvaluationOptions, progress: Progress = ignore_progress
) -> Assessment:
    """Return error rates on held-out attempts and users, from at most two trainings.

    Raise `InsufficientDataError` if no user has finished enrolling.
    """
    target_fmr = options.false_match_rate
    thresholds = compute_thresholds(target_fmr)
    settings = TrainingSettings(seed=options.seed, effort=options.effort, with_map=False)
    splits = make_holdout_splits(enrolment, options.seed)
    tracker = WeightedProgress(progress, (TRAINING_COST + SCORING_COST) * len(splits))
    results: dict[str, list[_RoundResult]] = {}
    for number, split in enumerate(splits, start=1):
        label = f"Round {number} of {len(splits)}"
        step_progress = tracker.begin_step(f"{label}: training", TRAINING_COST)
        model = train(_pad_enrolment(split), settings, progress=step_progress)
        tracker.begin_step(f"{label}: scoring held-out attempts", SCORING_COST)
        context = EvaluationContext.from_split(model, split, thresholds)
        for user, trials in build_trials(split, options.seed).items():
            results.setdefault(user, []).append(_evaluate_user(context, user, trials))

    people = tuple(
        _assess_user(user, len(rows), results.get(user, []), target_fmr)
        for user, rows in enrolment.group_rows_by_person().items()
    )
    impostor_count = len({impostor for split in splits for impostor in split.impostors})
    notes = _describe_limits(splits[0], list(results), impostor_count)
    tracker.finish()
    return Assessment(target_fmr, _pool_rates(results), people, impostor_count, notes)


def make_holdout_splits(enrolment: Enrolment, seed: int) -> list[Split]:
    """Return one split per round. Users who are still enrolling are impostors in each."""
    rows_by_user = enrolment.group_rows_by_person()
    enrolled = [user for user, rows in rows_by_user.items() if len(rows) >= MIN_ENROLMENT_ATTEMPTS]
    if not enrolled:
        raise InsufficientDataError(
            f"Nobody has finished enrolling yet. Accuracy can be measured once one person has "
            f"typed {MIN_ENROLMENT_ATTEMPTS} repetitions."
        )
    enrolment_rows = {
        user: rows[: -max(MIN_TEST_ATTEMPTS, len(rows) // HOLDOUT_DIVISOR)]
        for user, rows in rows_by_user.items()
    }
    test_rows = {user: rows[len(enrolment_rows[user]) :] for user, rows in rows_by_user.items()}
    enrolling = [user for user, rows in rows_by_user.items() if len(rows) < MIN_ENROLMENT_ATTEMPTS]
    base_split = Split(enrolment, enrolment_rows, test_rows, tuple(enrolled), tuple(enrolling))
    if len(enrolled) == 1:
        return [base_split]
    shuffled = [enrolled[index] for index in np.random.default_rng(seed).permutation(len(enrolled))]
    return [
        replace(
            base_split,
            users=tuple(user for user in enrolled if user not in held_out),
            impostors=(*held_out, *enrolling),
        )
        for held_out in (shuffled[group::HOLDOUT_DIVISOR] for group in range(ROUND_COUNT))
    ]


def _pad_enrolment(split: Split) -> Enrolment:
    """Return the training data, with rows repeated for users left below the minimum count."""
    return split.data.take(
        concatenate_rows(
            np.sort(np.resize(rows, max(len(rows), MIN_ENROLMENT_ATTEMPTS)))
            for rows in (split.enrolment_rows[user] for user in split.users)
        )
    )


def _evaluate_user(context: EvaluationContext, user: str, trials: TrialSet) -> _RoundResult:
    profile = context.build_user_profile(user)
    genuine_rows = trials.select_rows(TrialKind.GENUINE)
    impostor_rows = trials.select_rows(TrialKind.PRACTISED)
    insider_rows = trials.select_rows(TrialKind.INSIDER)
    verdicts = context.decide_rows(profile, genuine_rows, adapt=True).verdict
    rates = {
        "fnmr": 1 - compute_verdict_rate(verdicts, Verdict.ACCEPTED),
        "flagged": compute_verdict_rate(verdicts, Verdict.FLAGGED),
    }
    if len(impostor_rows):
        scored = context.decide_rows(profile, impostor_rows, adapt=False)
        rates["fmr"] = compute_verdict_rate(scored.verdict, Verdict.ACCEPTED)
        rates["eer"] = compute_eer(context.score_rows(profile, genuine_rows), scored.score)
    if len(insider_rows):
        scored = context.decide_rows(profile, insider_rows, adapt=False)
        rates["insider_fmr"] = compute_verdict_rate(scored.verdict, Verdict.ACCEPTED)
    return _RoundResult(rates, len(genuine_rows), len(impostor_rows), len(insider_rows))


def _pool_rates(results: Mapping[str, Sequence[_RoundResult]]) -> ErrorRates:
    """Return the mean over users. Intervals count an attempt once, however often it was scored."""
    user_rounds = results.values()
    genuine_count = sum(rounds[0].genuine_count for rounds in user_rounds)
    impostor_count = max(sum(result.impostor_count for result in rounds) for rounds in user_rounds)
    insider_count = max(result.insider_count for rounds in user_rounds for result in rounds)

    def estimate_rate(name: str, trial_count: int) -> Estimate:
        rates_by_user = {
            user: mean(values)
            for user, rounds in results.items()
            if (values := [result.rates[name] for result in rounds if name in result.rates])
        }
        return compute_conservative_interval([rates_by_user], trial_count)

    return ErrorRates(
        fnmr=estimate_rate("fnmr", genuine_count),
        flagged=estimate_rate("flagged", genuine_count),
        fmr=estimate_rate("fmr", impostor_count) if impostor_count else None,
        eer=estimate_rate("eer", min(genuine_count, impostor_count)) if impostor_count else None,
        insider_fmr=estimate_rate("insider_fmr", insider_count) if insider_count else None,
        genuine_attempts=genuine_count,
        stranger_attempts=impostor_count,
    )


def _assess_user(
    user: str, attempt_count: int, rounds: Sequence[_RoundResult], target_fmr: float
) -> PersonAssessment:
    rates = _pool_rates({user: rounds}) if rounds else None
    causes = describe_weaknesses(rates, attempt_count, target_fmr)
    return PersonAssessment(user, attempt_count, rates, bool(causes), " ".join(causes))


def _describe_limits(split: Split, users: Sequence[str], impostor_count: int) -> tuple[str, ...]:
    notes = []
    if impostor_count == 0:
        notes.append(
            "With one person there are no impostors, so nothing here says how well strangers are "
            "kept out. Enrol a second person to measure that."
        )
    elif impostor_count < MIN_RELIABLE_IMPOSTOR_COUNT:
        notes.append(
            f"Only {impostor_count} {'person' if impostor_count == 1 else 'people'} could pose as "
            f"a stranger. Others may do much better or worse than the intervals suggest."
        )
    sitting = split.data.sitting
    same_sitting_count = sum(
        sitting[split.enrolment_rows[user][-1]] == sitting[split.test_rows[user][-1]]
        for user in users
    )
    if same_sitting_count:
        notes.append(
            f"For {same_sitting_count} of {len(users)} enrolled, the held-out attempts come from a "
            f"sitting that the profile was also built from. Typing varies more between days, so "
            f"expect more false flags than shown."
        )
    return tuple(notes)
