"""Pure functions that create a case and add attempts to it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from keyatlas.features.verification.reasons import Problem, Reason
from model.verdict import Verdict
from store.review.cases import Case, Cause, LoginSummary

SPOOFING_CAUSES = (Cause.REPLAY, Cause.SCRIPTED)
_FILLED_REASONS = frozenset({Problem.PASTED, Problem.AUTOFILLED})
_CAUSES_BY_SEVERITY = list(Cause)


def get_immediate_cause(attempt: LoginSummary) -> Cause | None:
    """Return the cause for which `attempt` opens a case at once, or None if it does not."""
    if Reason.REPLAY in attempt.reasons:
        return Cause.REPLAY
    if Reason.SCRIPTED in attempt.reasons:
        return Cause.SCRIPTED
    if attempt.verdict == Verdict.FLAGGED:
        return Cause.FLAGGED
    if Reason.USUALLY_TYPED in attempt.reasons and not _FILLED_REASONS.isdisjoint(attempt.reasons):
        return Cause.UNSCORED
    return Cause.BURST if Reason.BURST in attempt.reasons and attempt.risk is not None else None


def is_suspicious(attempt: LoginSummary) -> bool:
    """Return whether `attempt` was not accepted, or is part of a burst."""
    return attempt.verdict != Verdict.ACCEPTED or Reason.BURST in attempt.reasons


def create_case(
    attempts: Sequence[LoginSummary], cause: Cause, at: datetime, session: str | None
) -> Case:
    """Return a case of `attempts`, which are oldest first and end with the one that raised it."""
    first, last = attempts[0], attempts[-1]
    case = Case(
        seq=first.seq,
        user_id=first.user_id,
        session=session,
        cause=Cause.REPORTED,
        risk=None,
        provisional=False,
        tries=0,
        started_at=first.at,
        raised_at=at,
        last_at=first.at,
        last_seq=first.seq,
        alarm_seq=0,
        last_verdict=first.verdict,
        source=last.source,
        device=last.device,
        application=last.application,
    )
    for attempt in attempts:
        case = add_attempt_to_case(case, attempt)
    return replace(case, cause=_get_most_severe(case.cause, cause))


def add_attempt_to_case(case: Case, attempt: LoginSummary) -> Case:
    """Return `case` with its counts, times, risk and cause updated for `attempt`."""
    cause = _get_most_severe(case.cause, get_immediate_cause(attempt) or case.cause)
    provisional = case.provisional
    if attempt.verdict == Verdict.FLAGGED:
        provisional = "provisional" in attempt.reasons and (
            provisional or case.cause != Cause.FLAGGED
        )
    return replace(
        case,
        cause=cause,
        risk=max((risk for risk in (case.risk, attempt.risk) if risk is not None), default=None),
        provisional=provisional and cause == Cause.FLAGGED,
        tries=case.tries + 1,
        started_at=min(case.started_at, attempt.at),
        last_at=max(case.last_at, attempt.at),
        last_seq=attempt.seq,
        alarm_seq=attempt.seq if is_suspicious(attempt) else case.alarm_seq,
        last_verdict=attempt.verdict,
    )


def _get_most_severe(*causes: str) -> str:
    return min(causes, key=lambda cause: _CAUSES_BY_SEVERITY.index(Cause(cause)))
