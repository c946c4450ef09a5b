"""The options of an evaluation. Their field names are exported as JSON."""

from dataclasses import dataclass

MAX_FOLD_COUNT = 5


@dataclass(frozen=True)
class EvaluationOptions:
    """A holdout assessment uses only `seed`, `false_match_rate` and `effort`."""

    seed: int = 0
    folds: int = MAX_FOLD_COUNT  # how many of the folds to run
    false_match_rate: float = 0.01
    effort: float = 1.0  # scales every training, the baselines' too
    compare_encodings: bool = False
    baselines: bool = True
    with_map: bool = True

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise ValueError(f"seed must be at least 0, not {self.seed}.")
        if not 1 <= self.folds <= MAX_FOLD_COUNT:
            raise ValueError(f"folds must be from 1 to {MAX_FOLD_COUNT}, not {self.folds}.")
        if not self.effort > 0:
            raise ValueError(f"effort must be above 0, not {self.effort}.")
