"""The conditions under which an accepted attempt may adapt a profile."""

from collections.abc import Callable, Sequence

import numpy as np

from model.arrays import RowIndices
from model.bundle import FeatureBatch
from model.comparator.profile import ComparatorProfile
from model.profile import AnyProfile
from model.risk import fmr_to_risk
from model.verdict import FAILURE_STREAK_LENGTH, Thresholds

MIN_SUCCESS_STREAK = 6
CONFIDENT_FMR = 0.002
CONFIDENT_RISK = fmr_to_risk(CONFIDENT_FMR)


def should_adapt(
    risk: float, thresholds: Thresholds, failure_indices: Sequence[int], maturity: float
) -> bool:
    """Return whether `risk` is low enough, and follows a long enough streak of passing attempts.

    `failure_indices` are negative: -1 is the previous attempt. Genuine users pass in streaks, so an
    impostor between their logins seldom completes one, at any rate of attempts. A shorter streak
    suffices under `CONFIDENT_RISK`, and for an immature profile, whose user is still improving.
    """
    if risk > thresholds.learn:
        return False
    if maturity >= 1 and risk >= CONFIDENT_RISK:
        return all(index < -MIN_SUCCESS_STREAK for index in failure_indices)
    return not set(failure_indices).issuperset(range(-FAILURE_STREAK_LENGTH, 0))


def is_closer_to_failures(
    profile: AnyProfile,
    probe: FeatureBatch,
    failure_indices: Sequence[int],
    load_recent_features: Callable[[RowIndices], FeatureBatch],
) -> bool:
    """Return whether one attempt is clearly closer to the recent failures than to `profile`.

    The loader may omit failures that cannot be compared, such as those at an earlier password.
    """
    if not failure_indices:
        return False
    failures = load_recent_features(np.array(failure_indices))
    if not len(failures):
        return False
    if isinstance(profile, ComparatorProfile):
        return profile.is_closer_to_rejected(failures.get_durations(), probe.get_durations())
    return profile.template.is_closer_to_rejected(failures, probe)
