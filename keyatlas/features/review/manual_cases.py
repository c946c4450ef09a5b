"""Creates a case for a login session that raised no alert, so that it can be reviewed."""

from collections.abc import Sequence

from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review.case_updates import create_case
from keyatlas.features.review.triage import SESSION_WINDOW
from keyatlas.features.verification.reasons import OPT_OUT_REASONS
from store.database import Cursor
from store.review import cases
from store.review.cases import CaseAttempt, Cause, LoginSummary

UNKNOWN_ATTEMPT_MESSAGE = "There is no login attempt {}. It may have expired or been erased."


def load_attempts(cursor: Cursor, seqs: Sequence[int]) -> list[LoginSummary]:
    """Return the attempts with these `seqs`. Raise `NotFoundError` if one does not exist."""
    attempts = cases.list_login_summaries(cursor, [seq for seq in seqs if 0 < seq <= MAX_SEQ])
    if missing := set(seqs) - {attempt.seq for attempt in attempts}:
        raise NotFoundError(UNKNOWN_ATTEMPT_MESSAGE.format(min(missing)))
    return attempts


def list_unassigned_session(cursor: Cursor, attempt: LoginSummary) -> list[LoginSummary]:
    """Return the attempts of `attempt`'s session that are in no case, oldest first."""
    if attempt.session is None or attempt.risk is None:
        return [attempt]
    nearby = cases.list_unassigned_attempts(
        cursor, [attempt.session], attempt.at - SESSION_WINDOW, attempt.at + SESSION_WINDOW
    )
    return [each for each in nearby if each.user_id == attempt.user_id]


def get_or_create_cases(
    unit_of_work: UnitOfWork, attempts: Sequence[LoginSummary]
) -> tuple[list[int], set[int]]:
    """Return the distinct case seqs of `attempts`, and the subset that had to be created."""
    case_seqs = cases.get_case_seqs_by_attempt(
        unit_of_work.cursor, [attempt.seq for attempt in attempts]
    )
    # Later attempts are left to `CaseConsumer`, which would otherwise count them twice.
    consumed_seq = cases.get_consumer_position(unit_of_work.cursor).consumed_seq
    created_seqs = set()
    for attempt in attempts:
        if attempt.seq in case_seqs:
            continue
        if OPT_OUT_REASONS.intersection(attempt.reasons):
            raise ConflictError(
                f"Attempt {attempt.seq} is of a person who is exempt from monitoring."
            )
        if attempt.seq > consumed_seq:
            raise ConflictError(f"Attempt {attempt.seq} has only just arrived. Try again.")
        session = [
            each
            for each in list_unassigned_session(unit_of_work.cursor, attempt)
            if each.seq <= consumed_seq
        ]
        session_label = attempt.session if attempt.risk is not None else None
        case = create_case(session, Cause.REPORTED, unit_of_work.now, session_label)
        cases.save_cases(unit_of_work.cursor, [case])
        memberships = {each.seq: CaseAttempt(each.seq, each.user_id, case.seq) for each in session}
        cases.save_case_memberships(unit_of_work.cursor, memberships)
        case_seqs |= dict.fromkeys(memberships, case.seq)
        created_seqs.add(case.seq)
    if created_seqs:
        cases.increment_generation(unit_of_work.cursor)
    return list(dict.fromkeys(case_seqs[attempt.seq] for attempt in attempts)), created_seqs
