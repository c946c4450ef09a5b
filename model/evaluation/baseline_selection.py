"""The baselines and encoding variants that an evaluation compares with keyatlas."""

from collections.abc import Callable, Mapping
from functools import partial

from model.encoding import Encoding
from model.evaluation.classic_detectors import score_extra_trees, score_scaled_manhattan
from model.evaluation.context import EvaluationContext
from model.evaluation.options import EvaluationOptions
from model.evaluation.plain_gadf import score_plain_gadf
from model.evaluation.splits import Split
from model.evaluation.trials import ScoresByUser, TrialSet
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds

Baseline = Callable[[Split, Mapping[str, TrialSet]], ScoresByUser]

ALTERNATIVE_ENCODINGS: dict[str, Encoding] = {
    "GASF": "gasf",
    "Recurrence plot": "recurrence",
    "Markov transition field": "markov",
}


def select_baselines(options: EvaluationOptions, min_user_count: int) -> dict[str, Baseline]:
    """Return the baselines by name. `min_user_count` is that of the smallest fold."""
    if not options.baselines:
        return {}
    baselines: dict[str, Baseline] = {"Scaled Manhattan": score_scaled_manhattan}
    if min_user_count > 1:  # these two are discriminative, so they need two users
        baselines["Extra trees"] = partial(
            score_extra_trees, seed=options.seed, effort=options.effort
        )
        baselines["Plain GADF pipeline"] = partial(
            score_plain_gadf, seed=options.seed, effort=options.effort
        )
    return baselines | {
        "keyatlas without the image": partial(_score_with_encoding, "none", options)
    }


def select_encoding_variants(options: EvaluationOptions) -> dict[str, Baseline]:
    """Return keyatlas with each alternative image encoding, by name, if `options` asks."""
    if not options.compare_encodings:
        return {}
    return {
        name: partial(_score_with_encoding, encoding, options)
        for name, encoding in ALTERNATIVE_ENCODINGS.items()
    }


def _score_with_encoding(
    encoding: Encoding, options: EvaluationOptions, split: Split, trials: Mapping[str, TrialSet]
) -> ScoresByUser:
    settings = TrainingSettings(
        seed=options.seed, effort=options.effort, encoding=encoding, with_map=False
    )
    model = train(split.get_enrolment(), settings)
    thresholds = compute_thresholds(options.false_match_rate)
    return EvaluationContext.from_split(model, split, thresholds).score_trials(trials)
