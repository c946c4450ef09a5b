"""Trials: the genuine and impostor attempts that are scored against each user."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats, RowIndices
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.rates import compute_eer
from model.evaluation.splits import Split, concatenate_rows, sample_rows

NOVICE_ATTEMPTS = 5
MAX_INSIDER_TRIALS = 1000
MAX_IMPOSTOR_TRIALS = 4000  # keeps the cost linear in the number of users


class TrialKind(StrEnum):
    """Who typed a trial. The values appear in metric names."""

    GENUINE = "genuine"
    NOVICE = "novice"  # impostors' first attempts
    PRACTISED = "practised"  # impostors' test attempts
    INSIDER = "insider"  # other users' test attempts


IMPOSTOR_KINDS = (TrialKind.NOVICE, TrialKind.PRACTISED, TrialKind.INSIDER)


@dataclass(frozen=True)
class TrialSet:
    """The (n,) rows that claim one user, and their kinds. Genuine rows are in the order typed."""

    rows: RowIndices
    kind: NDArray[np.str_]

    def select_rows(self, kind: TrialKind) -> RowIndices:
        """Return the rows of the trials of one kind."""
        return self.rows[np.flatnonzero(self.kind == kind)]


ScoresByUser = Mapping[str, Floats]
"""For each user, one score per trial."""


def build_trials(split: Split, seed: int = 0) -> dict[str, TrialSet]:
    """Return each user's genuine test attempts, and a sample of each kind of impostor attempt."""
    rng = np.random.default_rng(seed)
    novice = concatenate_rows(split.get_rows(name)[:NOVICE_ATTEMPTS] for name in split.impostors)
    practised = concatenate_rows(split.test_rows[name] for name in split.impostors)
    trials = {}
    for user in split.users:
        insider = concatenate_rows(split.test_rows[other] for other in split.users if other != user)
        groups = {
            TrialKind.GENUINE: split.test_rows[user],
            TrialKind.NOVICE: sample_rows(MAX_IMPOSTOR_TRIALS, novice, rng),
            TrialKind.PRACTISED: sample_rows(MAX_IMPOSTOR_TRIALS, practised, rng),
            TrialKind.INSIDER: sample_rows(MAX_INSIDER_TRIALS, insider, rng),
        }
        kinds = np.repeat([kind.value for kind in groups], [len(rows) for rows in groups.values()])
        trials[user] = TrialSet(concatenate_rows(groups.values()), kinds)
    return trials


def interleave_trials(
    trials: TrialSet, person_by_row: NDArray[np.str_], rng: np.random.Generator
) -> TrialSet:
    """Return a stream of the genuine trials in order, interrupted by two runs per impostor.

    One run holds the impostor's novice attempts, the other practised ones. There are as many
    practised as genuine trials, so over half of the stream is impostor attempts.
    """
    genuine = np.flatnonzero(trials.kind == TrialKind.GENUINE)
    novice = np.flatnonzero(trials.kind == TrialKind.NOVICE)
    practised = rng.permutation(np.flatnonzero(trials.kind == TrialKind.PRACTISED))[: len(genuine)]
    times = [np.sort(rng.random(len(genuine)))]
    for indices in (novice, practised):
        _, first_indices, run_ids = np.unique(
            person_by_row[trials.rows[indices]], return_index=True, return_inverse=True
        )
        times.append(rng.random(len(indices))[first_indices[run_ids]])
    selected = concatenate_rows([genuine, novice, practised])
    order = selected[np.argsort(np.concatenate(times), stable=True)]
    return TrialSet(trials.rows[order], trials.kind[order])


def compute_eers(
    trials: Mapping[str, TrialSet], scores: ScoresByUser, suffix: str = ""
) -> MetricsByUser:
    """Return each user's EER against each impostor kind present, as `eer_{kind}{suffix}`."""
    return group_by_metric(
        {
            user: {
                f"eer_{kind}{suffix}": compute_eer(
                    scores[user][user_trials.kind == TrialKind.GENUINE],
                    scores[user][user_trials.kind == kind],
                )
                for kind in IMPOSTOR_KINDS
                if (user_trials.kind == kind).any()
            }
            for user, user_trials in trials.items()
        }
    )
