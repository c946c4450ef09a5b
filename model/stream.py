"""Batch scoring: rows decided independently and in order, by the server's decision function."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.bundle import AnyModel, FeatureBatch
from model.decision import AdaptationInput, DecisionResult, Probe, UserState, decide_attempt
from model.enrolment import group_rows_by_label
from model.profile import AnyProfile, score
from model.spoofing import detect_scripted_durations
from model.verdict import Thresholds

# A small batch costs little more than one attempt, and its risks hold until the profile adapts.
LOOKAHEAD_BATCH_SIZE = 12


@dataclass(frozen=True)
class ScoredRows:
    """The risk and the verdict of each row."""

    score: NDArray[np.float64]  # (n,)
    verdict: NDArray[np.str_]  # (n,)


def judge_rows(
    model: AnyModel,
    profiles: Mapping[str, AnyProfile],
    claimed: NDArray[np.str_],
    encoded: FeatureBatch,
    thresholds: Thresholds,
    *,
    adapt: bool,
) -> ScoredRows:
    """Return the risk and verdict of each of `encoded`, against the profile of its `claimed` user.

    With `adapt`, copies of the profiles adapt to the rows in order. `profiles` is not modified.
    """
    risks, verdicts = np.empty(len(claimed)), np.empty(len(claimed), object)
    for user, rows in group_rows_by_label(claimed).items():
        decisions = iter_decisions(model, profiles[user], encoded[rows], thresholds, adapt=adapt)
        risks[rows], verdicts[rows] = zip(
            *((risk, result.verdict) for risk, result, _ in decisions), strict=True
        )
    return ScoredRows(risks, verdicts.astype(np.str_))


def iter_decisions(
    model: AnyModel,
    profile: AnyProfile,
    attempts: FeatureBatch,
    thresholds: Thresholds,
    *,
    adapt: bool,
) -> Iterator[tuple[float, DecisionResult, AnyProfile]]:
    """Yield the risk of each of one user's attempts, its decision, and the profile after it."""
    scripted_mask = np.zeros(len(attempts), np.bool_)
    if attempts.durations_ms is not None:
        scripted_mask = detect_scripted_durations(attempts.durations_ms)
    batch_size = LOOKAHEAD_BATCH_SIZE if adapt else len(attempts)
    state = UserState(profile)
    risks: deque[float] = deque()
    for row, is_scripted in enumerate(scripted_mask.tolist()):
        if not risks:
            risks.extend(score(model, state.profile, attempts[row : row + batch_size]).tolist())
        probe = Probe(row, risks.popleft(), is_scripted)
        adaptation = make_row_adaptation(model, attempts, row) if adapt else None
        result, state = decide_attempt(
            state, probe, thresholds, adaptation=adaptation, independent=True
        )
        if result.adapted:
            risks.clear()
        yield probe.risk, result, state.profile


def make_row_adaptation(model: AnyModel, attempts: FeatureBatch, row: int) -> AdaptationInput:
    """Return the adaptation input for `attempts[row]`, whose predecessors are the rows before."""
    return AdaptationInput(model, attempts[row : row + 1], lambda indices: attempts[row + indices])
