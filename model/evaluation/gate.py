"""The regression gate that a retrained model must pass before it replaces the current one.

Both models may have been trained on the impostor and genuine attempts used here, so the rates
compare the two models and do not measure accuracy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats
from model.bundle import Model
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.evaluation.baseline_features import build_key_times, compute_holds_and_gaps
from model.evaluation.rates import compute_eer, compute_verdict_rate
from model.evaluation.splits import MIN_TEST_ATTEMPTS, sample_rows
from model.profile import build_profile
from model.stream import judge_rows
from model.verdict import Thresholds, Verdict

MAX_USER_COUNT = 100
MAX_GENUINE_ATTEMPTS = 30
MAX_IMPOSTOR_ATTEMPTS = 300
# Synthetic impostors make up any shortfall, so that the gate works with one or two users.
MIN_IMPOSTOR_ATTEMPTS = 100
SYNTHETIC_IMPOSTOR_LOG_STD = 0.6

# A rate may rise by this much, or by two standard errors if that is more.
EER_TOLERANCE = 0.02
FMR_TOLERANCE = 0.03
FNMR_TOLERANCE = 0.15  # with few users, the seed alone moves it by 0.1


@dataclass(frozen=True)
class GateRates:
    """One model's error rates, as means over users."""

    eer: float
    fmr: float
    fnmr: float


@dataclass(frozen=True)
class GateResult:
    """The gate's decision, with the rates behind it."""

    passed: bool
    summary: str  # sentences for display, without names
    current: GateRates | None  # None if the model gave no finite scores
    candidate: GateRates | None
    user_count: int
    login_user_count: int  # users tested on logins; the rest on their latest enrolment attempts


@dataclass(frozen=True)
class _UserTrials:
    """One user's (n, K, 2) key times: to enrol with, and to test."""

    enrolled_ms: Floats
    genuine_ms: Floats
    is_from_logins: bool


def check_candidate(
    current: Model,
    candidate: Model,
    enrolment: Enrolment,
    logins: Enrolment,
    thresholds: Thresholds,
) -> GateResult:
    """Return whether `candidate` is not clearly worse than `current`.

    `logins` holds recent unflagged login attempts, oldest first. It may be empty.
    """
    trials = _select_genuine_trials(enrolment, logins)
    if not trials:
        return GateResult(False, "Nobody is enrolled to check the new model on.", None, None, 0, 0)
    impostors_ms = _sample_impostor_trials(trials)
    old = _compute_rates(current, trials, impostors_ms, thresholds)
    new = _compute_rates(candidate, trials, impostors_ms, thresholds)
    if new is None:
        passed, summary = False, "The new model gives no usable scores for this enrolment."
    elif old is None:
        passed, summary = True, "The new model works, and the current one gives no usable scores."
    else:
        genuine_count = sum(len(user.genuine_ms) for user in trials)
        regressions = _describe_regressions(old, new, genuine_count, sum(map(len, impostors_ms)))
        passed = not regressions
        summary = " ".join(regressions) or (
            f"The new model is not clearly worse: its equal error rate in this check is "
            f"{new.eer:.1%}, against {old.eer:.1%}."
        )
    login_user_count = sum(user.is_from_logins for user in trials)
    return GateResult(passed, summary, old, new, len(trials), login_user_count)


def _select_genuine_trials(enrolment: Enrolment, logins: Enrolment) -> list[_UserTrials]:
    enrolled_users = [
        (user, rows)
        for user, rows in enrolment.group_rows_by_person().items()
        if len(rows) >= MIN_ENROLMENT_ATTEMPTS
    ]
    login_rows = logins.group_rows_by_person()
    rng = np.random.default_rng(0)
    trials = []
    for index in sample_rows(MAX_USER_COUNT, np.arange(len(enrolled_users)), rng):
        user, rows = enrolled_users[index]
        keys_ms = enrolment.keys_ms[rows]
        if len(login_rows.get(user, ())) >= MIN_TEST_ATTEMPTS:
            genuine_ms = logins.keys_ms[login_rows[user][-MAX_GENUINE_ATTEMPTS:]]
            trials.append(_UserTrials(keys_ms, genuine_ms, is_from_logins=True))
        else:
            cut = -min(MAX_GENUINE_ATTEMPTS, len(rows) // 4)
            trials.append(_UserTrials(keys_ms[:cut], keys_ms[cut:], is_from_logins=False))
    return trials


def _sample_impostor_trials(trials: Sequence[_UserTrials]) -> list[Floats]:
    """Return, per user, others' attempts and their own with each duration randomly rescaled."""
    rng = np.random.default_rng(0)
    all_ms = np.concatenate([user.genuine_ms for user in trials])
    labels = np.repeat(np.arange(len(trials)), [len(user.genuine_ms) for user in trials])
    impostors_ms = []
    for index, user in enumerate(trials):
        rows = sample_rows(MAX_IMPOSTOR_ATTEMPTS, np.flatnonzero(labels != index), rng)
        synthetic_count = max(0, MIN_IMPOSTOR_ATTEMPTS - len(rows))
        source_ms = rng.choice(compute_holds_and_gaps(user.genuine_ms), synthetic_count)
        factors = rng.lognormal(0, SYNTHETIC_IMPOSTOR_LOG_STD, source_ms.shape)
        impostors_ms.append(np.concatenate([all_ms[rows], build_key_times(source_ms * factors)]))
    return impostors_ms


def _compute_rates(
    model: Model,
    trials: Sequence[_UserTrials],
    impostors_ms: Sequence[Floats],
    thresholds: Thresholds,
) -> GateRates | None:
    """Return None if `model` has another key count, or gives any non-finite output."""
    if model.key_count != trials[0].enrolled_ms.shape[1]:
        return None
    rates = []
    for user, impostor_ms in zip(trials, impostors_ms, strict=True):
        enrolled = model.encode(user.enrolled_ms)
        probes = model.encode(np.concatenate([user.genuine_ms, impostor_ms]))
        if not (np.isfinite(probes.embedding).all() and np.isfinite(model.project(probes)).all()):
            return None
        profiles = {"user": build_profile(model, enrolled, enrolled[:0])}
        claimed = np.full(len(probes), "user")
        scored = judge_rows(model, profiles, claimed, probes, thresholds, adapt=False)
        if not np.isfinite(scored.score).all():
            return None
        is_genuine = np.arange(len(probes)) < len(user.genuine_ms)
        eer = compute_eer(scored.score[is_genuine], scored.score[~is_genuine])
        fmr = compute_verdict_rate(scored.verdict[~is_genuine], Verdict.ACCEPTED)
        fnmr = 1 - compute_verdict_rate(scored.verdict[is_genuine], Verdict.ACCEPTED)
        rates.append((eer, fmr, fnmr))
    return GateRates(*np.mean(rates, axis=0).tolist())


def _describe_regressions(
    old: GateRates, new: GateRates, genuine_count: int, impostor_count: int
) -> list[str]:
    messages = []
    if _is_significant_rise(old.eer, new.eer, EER_TOLERANCE, genuine_count):
        messages.append(f"The equal error rate would rise from {old.eer:.1%} to {new.eer:.1%}.")
    if _is_significant_rise(old.fmr, new.fmr, FMR_TOLERANCE, impostor_count):
        messages.append(f"Impostors accepted would rise from {old.fmr:.1%} to {new.fmr:.1%}.")
    # A higher FNMR is an acceptable trade-off for replacing a model with a high FMR.
    has_fmr_fallen = _is_significant_rise(new.fmr, old.fmr, FMR_TOLERANCE, impostor_count)
    is_trade_off = has_fmr_fallen and (new.fnmr < 0.5 or new.fnmr - old.fnmr < old.fmr - new.fmr)
    if _is_significant_rise(old.fnmr, new.fnmr, FNMR_TOLERANCE, genuine_count) and not is_trade_off:
        messages.append(f"Owners not accepted would rise from {old.fnmr:.1%} to {new.fnmr:.1%}.")
    return messages


def _is_significant_rise(old: float, new: float, tolerance: float, trial_count: int) -> bool:
    pooled_rate = (old + new) / 2
    standard_error = math.sqrt(2 * pooled_rate * (1 - pooled_rate) / trial_count)
    return new - old > max(tolerance, 2 * standard_error)
