"""A site's confirmation that a login passed another factor."""

from dataclasses import dataclass

from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import APPLICATIONS, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.review.case_updates import SPOOFING_CAUSES
from keyatlas.features.review.confirmed_learning import Effect, plan_learning
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.service.reviews import close_case_as_genuine
from keyatlas.features.verification.login_view import get_login
from store.attempts import Attempt
from store.audit.chain import AuditKind
from store.database import Cursor
from store.review import case_states, cases, confirmations
from store.review.case_states import CaseState, ReviewState
from store.rows import insert

CONFIRMED_NOTE = "The site confirmed that this login passed another factor."


@dataclass(frozen=True)
class ConfirmationResult:
    """`remaining` is the number of confirmed logins that the profile needs before it scores."""

    attempt_id: str
    effect: Effect
    remaining: int


@operation(APPLICATIONS)
def confirm_attempt(context: ReviewContext, actor: Actor, attempt_id: str) -> ConfirmationResult:
    """Add the login `attempt_id` to its user's profile, and close its case. It is idempotent.

    Raise `NotFoundError` for an unknown id, and `ConflictError` if nothing may be learned from it.
    """
    with (
        context.lock_cases(),
        context.begin_unit_of_work(actor, alters_config=False) as unit_of_work,
    ):
        cursor = unit_of_work.cursor
        login = get_login(cursor, attempt_id)
        attempt = login.attempt
        confirmation = confirmations.get_confirmations(cursor, [attempt.seq]).get(attempt.seq)
        if confirmation is None:
            case_state = _find_case_state(cursor, attempt)
            if case_state and case_state.outcome == ReviewState.IMPOSTOR:
                raise ConflictError("Staff have reviewed this login as an impostor's.")
            plan = plan_learning(cursor, context.config, login)
            _resolve_alerts(unit_of_work, attempt, case_state)
            confirmation = plan.apply(unit_of_work)
            insert(cursor, [confirmation])
            unit_of_work.add_audit_event(
                AuditKind.REVIEW,
                attempt.user_id,
                action="confirmed by another factor",
                attempt=attempt.seq,
                effect=confirmation.effect,
            )
    return ConfirmationResult(attempt_id, Effect(confirmation.effect), confirmation.remaining)


def _find_case_state(cursor: Cursor, attempt: Attempt) -> CaseState | None:
    case_seqs = list(cases.get_case_seqs_by_attempt(cursor, [attempt.seq]).values())
    return next(iter(case_states.get_case_states(cursor, case_seqs).values()), None)


def _resolve_alerts(unit_of_work: UnitOfWork, attempt: Attempt, state: CaseState | None) -> None:
    """Stop watching the login, or close its case unless that also holds an unexplained attempt."""
    cursor = unit_of_work.cursor
    if state is None:
        confirmations.delete_pending_attempts(
            cursor, attempt.user_id or "", attempt.seq, attempt.session
        )
        return
    is_unreviewed = state.state in (ReviewState.OPEN, ReviewState.SNOOZED)
    if not is_unreviewed or state.case.cause in SPOOFING_CAUSES:
        return
    member_seqs = cases.get_attempt_seqs_by_case(cursor, [state.case.seq])[state.case.seq]
    confirmed_seqs = {attempt.seq, *confirmations.get_confirmations(cursor, member_seqs)}
    through_seq = max(confirmed_seqs)
    covered = cases.list_login_summaries(cursor, [seq for seq in member_seqs if seq <= through_seq])
    sessions = {each.session for each in covered if each.seq in confirmed_seqs} - {None}
    if all(each.seq in confirmed_seqs or each.session in sessions for each in covered):
        close_case_as_genuine(unit_of_work, state, through_seq, CONFIRMED_NOTE)
