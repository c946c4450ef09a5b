"""One fold of an evaluation: a training, and every measurement on its split."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from model.evaluation.accuracy import AccuracyResult, evaluate_accuracy
from model.evaluation.baseline_selection import Baseline
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser
from model.evaluation.forgery import evaluate_forgery
from model.evaluation.map_quality import evaluate_map_quality, evaluate_map_shift
from model.evaluation.options import EvaluationOptions
from model.evaluation.poisoning import evaluate_poisoning
from model.evaluation.results import KEYATLAS_METHOD
from model.evaluation.sessions import evaluate_sessions
from model.evaluation.short_enrolment import compute_eer_by_enrolment_size, evaluate_short_enrolment
from model.evaluation.splits import Split
from model.evaluation.trials import ScoresByUser
from model.evaluation.weighted_progress import WeightedProgress
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds

# Approximate relative durations of the steps, for the progress display.
TRAINING_COST = 1.0
MEASURING_COST = 0.15
BASELINE_COST = 0.4


@dataclass(frozen=True)
class FoldResult:
    """One fold's per-user values, before pooling."""

    accuracy: AccuracyResult
    metrics: MetricsByUser
    by_enrolment_size: Mapping[int, MetricsByUser]
    scores: Mapping[str, ScoresByUser]  # of `accuracy.trials`, by method
    train_seconds: float


@dataclass(frozen=True)
class FoldPlan:
    """What to measure on one split."""

    label: str
    split: Split
    options: EvaluationOptions
    baselines: Mapping[str, Baseline]
    retrain: bool  # train again with more users, to measure how far the map shifts

    @property
    def cost(self) -> float:
        training_cost = (1 + self.retrain) * TRAINING_COST
        return training_cost + 3 * MEASURING_COST + len(self.baselines) * BASELINE_COST


def evaluate_fold(plan: FoldPlan, tracker: WeightedProgress) -> FoldResult:
    """Train on the plan's split, and return all measurements on it."""
    split, options, seed = plan.split, plan.options, plan.options.seed
    settings = TrainingSettings(seed=seed, effort=options.effort, with_map=options.with_map)

    progress = tracker.begin_step(f"{plan.label}: training", TRAINING_COST)
    start_s = time.perf_counter()
    model = train(split.get_enrolment(), settings, progress=progress)
    train_seconds = time.perf_counter() - start_s
    thresholds = compute_thresholds(options.false_match_rate)
    context = EvaluationContext.from_split(model, split, thresholds)

    tracker.begin_step(f"{plan.label}: scoring", MEASURING_COST)
    accuracy = evaluate_accuracy(context, seed=seed)
    metrics = accuracy.metrics | evaluate_short_enrolment(context)
    by_enrolment_size = compute_eer_by_enrolment_size(context)
    if options.with_map:
        metrics |= evaluate_map_quality(context)

    tracker.begin_step(f"{plan.label}: login sessions and forgery", MEASURING_COST)
    metrics |= evaluate_sessions(context, seed=seed) | evaluate_forgery(context, seed=seed)
    tracker.begin_step(f"{plan.label}: poisoning", MEASURING_COST)
    metrics |= evaluate_poisoning(context, seed=seed)

    if plan.retrain:
        progress = tracker.begin_step(f"{plan.label}: retraining with newcomers", TRAINING_COST)
        enrolment = split.get_enrolment(added_users=split.make_unseen_user_split().users)
        retrained = train(enrolment, settings, previous=model, progress=progress)
        metrics |= evaluate_map_shift(context, retrained)

    scores = {KEYATLAS_METHOD: accuracy.scores}
    for name, score_baseline in plan.baselines.items():
        tracker.begin_step(f"{plan.label}: {name}", BASELINE_COST)
        scores[name] = score_baseline(split, accuracy.trials)
    return FoldResult(accuracy, metrics, by_enrolment_size, scores, train_seconds)
