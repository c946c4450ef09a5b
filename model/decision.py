"""The decision function, shared by the server, `score`, `evaluate` and re-derivation."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple

from model.adaptation import is_closer_to_failures, should_adapt
from model.arrays import Floats, RowIndices
from model.bundle import AnyModel, FeatureBatch
from model.maturity import compute_maturity
from model.profile import AnyProfile, adapt_profile
from model.replay import ReplayIndex, ReplayMatch
from model.verdict import (
    FAILURE_WINDOW_S,
    MAX_RECENT_ATTEMPTS,
    RuleOutcome,
    SessionPrior,
    Thresholds,
    Verdict,
    apply_session_rules,
)
from model.verdict_v1 import apply_session_rules_v1

MAX_RISK = 100.0
BURST_ATTEMPT_COUNT = 10
BURST_WINDOW_S = 60.0


class RulesVersion(IntEnum):
    """Stored with each decision. Any change to verdicts or reasons needs a new version."""

    V1 = 1
    V2 = 2


CURRENT_RULES_VERSION = RulesVersion.V2


class PriorAttempt(NamedTuple):
    """A decided attempt. `risk` is its own, or `HIGHEST_RISK` for a replay or a script."""

    seq: int
    risk: float
    verdict: str
    time_s: float
    session: str | None
    device: str | None
    from_trusted_device: bool


class UserState(NamedTuple):
    """All that a decision reads about the claimed user. Each history is oldest first.

    A device is trusted once the user has been accepted on it, and then has its own entry in
    `attempts_by_device`. All other attempts share the entry `None`, so that changing or omitting
    the device resets nothing. `replay_index` is only read here: its owner appends to it.
    """

    profile: AnyProfile
    replay_index: ReplayIndex | None = None
    recent_attempts: tuple[PriorAttempt, ...] = ()
    attempts_by_device: Mapping[str | None, tuple[PriorAttempt, ...]] = MappingProxyType({})


class Probe(NamedTuple):
    """An attempt to decide. `risk` and `is_scripted` are inputs so that they can be batched.

    `keys_ms` is (K, 2), or (K - 1, 2) if `lacks_return`. Only the replay check needs it.
    """

    seq: int
    risk: float
    is_scripted: bool = False
    keys_ms: Floats | None = None
    time_s: float = 0.0
    session: str | None = None
    device: str | None = None
    lacks_return: bool = False
    clock_jumped: bool = False
    is_batched: bool = False


class AdaptationInput(NamedTuple):
    """What adapting a profile needs: the probe's features, and a loader for earlier attempts'.

    `load_recent_features` takes negative indices into `UserState.recent_attempts`.
    """

    model: AnyModel
    features: FeatureBatch
    load_recent_features: Callable[[RowIndices], FeatureBatch]


class DecisionResult(NamedTuple):
    """`oldest_prior_seq` is the earliest attempt in the device's history that the verdict used."""

    verdict: Verdict
    judged_score: float
    reasons: tuple[str, ...]
    replayed_seq: int | None
    from_trusted_device: bool
    oldest_prior_seq: int | None
    adapted: bool


def decide_attempt(
    state: UserState,
    probe: Probe,
    thresholds: Thresholds,
    *,
    adaptation: AdaptationInput | None = None,
    independent: bool = False,
    rules_version: RulesVersion = CURRENT_RULES_VERSION,
) -> tuple[DecisionResult, UserState]:
    """Return the decision on `probe` and the user's next state. No argument is modified.

    The profile adapts only if `adaptation` is given. If `independent`, as for the rows of a file,
    earlier attempts affect adaptation but not the verdict or its reasons.
    """
    is_trusted = probe.device is not None and probe.device in state.attempts_by_device
    priors = () if independent else _select_priors(state, probe, is_trusted, rules_version)
    match = _find_replay(state, probe, rules_version)
    spoofing_reasons = ("replay",) * (match.replayed_seq is not None)
    spoofing_reasons += ("scripted",) * probe.is_scripted
    if spoofing_reasons:
        risk = MAX_RISK
        outcome = RuleOutcome(Verdict.FLAGGED, risk, spoofing_reasons)
    else:
        risk = probe.risk
        outcome = _apply_rules(state.profile, probe, priors, thresholds, rules_version)

    adapted = False
    if adaptation and outcome.verdict == Verdict.ACCEPTED:
        is_eligible = not (match.is_near_copy or probe.lacks_return)
        if adapted := is_eligible and _is_safe_to_adapt(state, risk, thresholds, adaptation):
            profile = adapt_profile(adaptation.model, state.profile, adaptation.features)
            state = state._replace(profile=profile)

    notes = ("without_return",) * probe.lacks_return
    is_batched = probe.is_batched and not probe.is_scripted and rules_version != RulesVersion.V1
    notes += ("batched_events",) * is_batched
    notes += ("burst",) * (not independent and _is_in_burst(state.recent_attempts, probe))
    notes += ("clock_jumped",) * probe.clock_jumped
    # A device's trust rests on its latest attempt, however old that is.
    used_priors = priors or (state.attempts_by_device[probe.device][-1:] if is_trusted else ())
    result = DecisionResult(
        outcome.verdict,
        outcome.judged_score,
        outcome.reasons + notes,
        match.replayed_seq,
        is_trusted,
        used_priors[0].seq if used_priors else None,
        adapted,
    )
    decided = PriorAttempt(
        probe.seq, risk, result.verdict, probe.time_s, probe.session, probe.device, is_trusted
    )
    return result, record_attempt(state, decided)


def record_attempt(state: UserState, attempt: PriorAttempt) -> UserState:
    """Return `state` with `attempt` appended to its histories. Also restores a stored state."""
    by_device = dict(state.attempts_by_device)
    devices = {attempt.device if attempt.from_trusted_device else None}
    if attempt.verdict == Verdict.ACCEPTED:
        devices.add(attempt.device)
    for device in devices:
        by_device[device] = (*by_device.get(device, ())[1 - MAX_RECENT_ATTEMPTS :], attempt)
    recent_attempts = (*state.recent_attempts[1 - MAX_RECENT_ATTEMPTS :], attempt)
    return UserState(state.profile, state.replay_index, recent_attempts, by_device)


def _select_priors(
    state: UserState, probe: Probe, is_trusted: bool, rules_version: RulesVersion
) -> Sequence[PriorAttempt]:
    """Return the earlier attempts that count towards the verdict on `probe`."""
    if rules_version == RulesVersion.V1:
        return state.recent_attempts
    return [
        prior
        for prior in state.attempts_by_device.get(probe.device if is_trusted else None, ())
        if _compute_age_s(prior, probe) < FAILURE_WINDOW_S
        or (probe.session is not None and prior.session == probe.session)
    ]


def _find_replay(state: UserState, probe: Probe, rules_version: RulesVersion) -> ReplayMatch:
    if state.replay_index is None:
        return ReplayMatch()
    if probe.keys_ms is None:
        raise ValueError("The replay check needs probe.keys_ms.")
    if rules_version == RulesVersion.V1:
        return state.replay_index.find_exact_match(probe.seq, probe.keys_ms)
    return state.replay_index.find_match(probe.seq, probe.keys_ms, state.profile.durations_ms)


def _apply_rules(
    profile: AnyProfile,
    probe: Probe,
    priors: Sequence[PriorAttempt],
    thresholds: Thresholds,
    rules_version: RulesVersion,
) -> RuleOutcome:
    session_priors = [
        SessionPrior(
            prior.risk, prior.verdict, _is_same_session(prior, probe), _compute_age_s(prior, probe)
        )
        for prior in priors
    ]
    is_v1 = rules_version == RulesVersion.V1
    apply_rules = apply_session_rules_v1 if is_v1 else apply_session_rules
    return apply_rules(
        probe.risk,
        thresholds,
        [] if is_v1 and probe.session is None else session_priors,
        is_provisional=profile.is_provisional,
        maturity=profile.maturity,
    )


def _is_same_session(prior: PriorAttempt, probe: Probe) -> bool:
    """Return whether both are of one login. Without a session, the device stands in for it."""
    return prior.session == probe.session and (
        probe.session is not None or prior.device == probe.device
    )


def _compute_age_s(prior: PriorAttempt, probe: Probe) -> float:
    """Return 0 after a clock jump, so that moving the clock clears no failures."""
    return 0.0 if probe.clock_jumped else max(0.0, probe.time_s - prior.time_s)


def _is_safe_to_adapt(
    state: UserState, risk: float, thresholds: Thresholds, adaptation: AdaptationInput
) -> bool:
    """Failures on every device count here, as they only delay adaptation."""
    recent = state.recent_attempts
    failure_indices = [
        index for index in range(-len(recent), 0) if recent[index].risk > thresholds.accept
    ]
    maturity = compute_maturity(state.profile.attempt_count)
    if not should_adapt(risk, thresholds, failure_indices, maturity):
        return False
    return not is_closer_to_failures(
        state.profile, adaptation.features, failure_indices, adaptation.load_recent_features
    )


def _is_in_burst(recent_attempts: Sequence[PriorAttempt], probe: Probe) -> bool:
    if len(recent_attempts) < BURST_ATTEMPT_COUNT - 1:
        return False
    return abs(probe.time_s - recent_attempts[1 - BURST_ATTEMPT_COUNT].time_s) < BURST_WINDOW_S
