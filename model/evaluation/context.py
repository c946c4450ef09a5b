"""A trained model with its split and features, shared by all measurements of one fold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats, RowIndices
from model.bundle import FeatureBatch, Model
from model.evaluation.splits import Split
from model.evaluation.trials import ScoresByUser, TrialSet
from model.profile import AnyProfile, Profile, build_profile, score
from model.stream import ScoredRows, judge_rows
from model.verdict import Thresholds


@dataclass(frozen=True)
class EvaluationContext:
    """Scores rows of `split.data` with the code that the server uses."""

    model: Model
    split: Split
    thresholds: Thresholds
    features: FeatureBatch  # of every row of `split.data`

    @classmethod
    def from_split(cls, model: Model, split: Split, thresholds: Thresholds) -> EvaluationContext:
        """Encode all of the split's data. `model` was trained on `split.get_enrolment()` only."""
        return cls(model, split, thresholds, model.encode(split.data.keys_ms))

    def build_profile_from_rows(self, rows: RowIndices) -> Profile:
        """Return the profile that is enrolled with `rows`."""
        return build_profile(self.model, self.features[rows], self.features[rows[:0]])

    def build_user_profile(self, user: str) -> Profile:
        """Return the profile of the user's enrolment rows."""
        return self.build_profile_from_rows(self.split.enrolment_rows[user])

    def score_rows(self, profile: AnyProfile, rows: RowIndices) -> Floats:
        """Return the (n,) risks of `rows` against a frozen profile."""
        return score(self.model, profile, self.features[rows])

    def score_trials(self, trials: Mapping[str, TrialSet]) -> ScoresByUser:
        """Return the risks of each user's trials against their frozen profile."""
        return {
            user: self.score_rows(self.build_user_profile(user), user_trials.rows)
            for user, user_trials in trials.items()
        }

    def decide_rows(self, profile: AnyProfile, rows: RowIndices, *, adapt: bool) -> ScoredRows:
        """Return the risks and verdicts of `rows`, decided independently and in order."""
        claimed, features = np.full(len(rows), "user"), self.features[rows]
        return judge_rows(
            self.model, {"user": profile}, claimed, features, self.thresholds, adapt=adapt
        )
