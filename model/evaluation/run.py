"""Cross-validated evaluation of a data set."""

from dataclasses import replace
from statistics import mean

from model.enrolment import Enrolment
from model.evaluation import pooling
from model.evaluation.baseline_selection import select_baselines, select_encoding_variants
from model.evaluation.estimate import Estimate
from model.evaluation.fold import FoldPlan, evaluate_fold
from model.evaluation.options import EvaluationOptions
from model.evaluation.results import DatasetSummary, Evaluation
from model.evaluation.splits import make_folds
from model.evaluation.unmeasured import list_unmeasured_metrics
from model.evaluation.weighted_progress import WeightedProgress
from model.progress import Progress, ignore_progress
from model.verdict import compute_thresholds


def evaluate(
    data: Enrolment, options: EvaluationOptions, progress: Progress = ignore_progress
) -> Evaluation:
    """Return the metrics pooled over folds. Raise `InsufficientDataError` if there is no fold."""
    compute_thresholds(options.false_match_rate)  # validates the rate before any training
    splits = make_folds(data, options.seed)[: options.folds]
    baselines = select_baselines(options, min_user_count=min(len(split.users) for split in splits))
    encodings = select_encoding_variants(options)
    plans = [
        FoldPlan(
            f"Fold {number} of {len(splits)}",
            split,
            options,
            baselines=baselines | encodings,
            retrain=number == 1 and options.with_map and len(split.users) > 1,
        )
        for number, split in enumerate(splits, start=1)
    ]
    tracker = WeightedProgress(progress, sum(plan.cost for plan in plans))
    folds = [evaluate_fold(plan, tracker) for plan in plans]

    users = pooling.rank_users(folds)
    metrics = pooling.estimate_metrics(fold.metrics for fold in folds)
    metrics |= pooling.estimate_shared_threshold_metrics(folds)
    metrics["train_seconds"] = Estimate(mean(fold.train_seconds for fold in folds))
    attempt_count, key_count, _ = data.keys_ms.shape
    result = Evaluation(
        options=options,
        data=DatasetSummary(
            len(splits[0].enrolment_rows), attempt_count, key_count, len(users), len(folds)
        ),
        figures=metrics,
        det=pooling.compute_pooled_dets(folds),
        users=users,
        by_enrolment_size=pooling.compute_trends([fold.by_enrolment_size for fold in folds]),
        by_sitting=pooling.compute_trends([fold.accuracy.by_sitting for fold in folds]),
        baselines=pooling.compare_methods(folds, list(baselines)),
        encodings=pooling.compare_methods(folds, list(encodings)),
        unmeasured=(),
    )
    tracker.finish()
    return replace(result, unmeasured=list_unmeasured_metrics(result, splits))
