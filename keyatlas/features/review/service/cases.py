"""Operations that read the review queue, sessions, incidents and case changes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import NotFoundError
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review import schemas
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.manual_cases import list_unassigned_session, load_attempts
from keyatlas.features.review.reviewers import SELF_REVIEW_MESSAGE, is_own_user
from keyatlas.features.review.schemas import (
    CaseView,
    ChangeView,
    IncidentView,
    SnoozeView,
    StepView,
)
from keyatlas.features.review.states import STATES, validate_states
from keyatlas.features.verification.login_view import LoginView
from keyatlas.features.verification.reasons import OPT_OUT_REASONS
from store import login_search
from store.database import Cursor
from store.review import case_states, cases, reviews
from store.review.case_states import CaseFilter, ReviewState

MAX_DISPLAYED_ATTEMPTS = 50


@dataclass(frozen=True)
class QueueItem:
    """An incident, with its riskiest case and the totals of all, or a case that is in none."""

    case: CaseView
    incident: IncidentView | None
    cases: int
    tries: int
    users: int
    last_at: datetime
    cases_by_state: dict[str, int]
    cases_by_assignee: dict[str, int]


@dataclass(frozen=True)
class Queue:
    """`counts` are of cases by state. Give `seen_through` back with a review of what was shown."""

    items: list[QueueItem]
    more: bool
    counts: dict[str, int]
    seen_through: int


@dataclass(frozen=True)
class SessionDetail:
    """`case` is None for a session that raised no alert. `refusal` says why it is not yours."""

    user: str | None
    case: CaseView | None
    logins: list[LoginView]
    steps: list[StepView]
    incident: IncidentView | None
    snooze: SnoozeView | None
    frozen: bool
    refusal: str | None
    seen_through: int


@dataclass(frozen=True)
class IncidentDetail:
    """`cases` are the riskiest of those asked for, and `counts` are of all, by state.

    `steps` is the review history of `cases`, oldest first.
    """

    incident: IncidentView
    cases: list[CaseView]
    counts: dict[str, int]
    seen_through: int
    steps: list[StepView]


@contextmanager
def open_case_snapshot(context: ReviewContext) -> Iterator[Cursor]:
    """Yield a read snapshot whose cases cover every login answered so far."""
    context.update_cases()
    with context.database.read() as cursor:
        yield cursor


@operation(STAFF)
def read_queue(
    context: ReviewContext,
    actor: Actor,
    states: Sequence[str] = (ReviewState.OPEN,),
    *,
    only_mine: bool = False,
    limit: int = 50,
    offset: int = 0,
) -> Queue:
    """Return one page of the queue: riskiest first or, for outcomes alone, latest review first."""
    case_filter = CaseFilter(validate_states(states), assignee_ids=[actor.id] * only_mine)
    is_pending = ReviewState.OPEN in states or ReviewState.SNOOZED in states
    with open_case_snapshot(context) as cursor:
        config = context.config
        groups = case_states.find_case_groups(
            cursor, case_filter, limit + 1, riskiest_first=is_pending, offset=offset
        )
        riskiest = schemas.load_case_views(cursor, config, [group.riskiest_seq for group in groups])
        incidents = schemas.load_incident_views(
            cursor, config, [group.incident_seq for group in groups]
        )
        counts = _count_by_state(cursor, CaseFilter())
        seen_through = cases.get_consumer_position(cursor).consumed_seq
    items = [
        QueueItem(
            riskiest[group.riskiest_seq],
            incidents.get(group.incident_seq),
            group.cases,
            group.tries,
            group.users,
            group.last_at,
            group.cases_by_state,
            {
                config.get_label(assignee_id): case_count
                for assignee_id, case_count in (group.cases_by_assignee_id or {}).items()
            },
        )
        for group in groups[:limit]
    ]
    return Queue(items, len(groups) > limit, counts, seen_through)


@operation(STAFF)
def count_cases(context: ReviewContext, actor: Actor) -> dict[str, int]:
    """Return the number of cases in each review state."""
    with open_case_snapshot(context) as cursor:
        return _count_by_state(cursor, CaseFilter())


@operation(STAFF)
def read_session(context: ReviewContext, actor: Actor, attempt_seq: int) -> SessionDetail:
    """Return the login session of the attempt or case `attempt_seq`."""
    with open_case_snapshot(context) as cursor:
        config = context.config
        [attempt] = load_attempts(cursor, [_get_first_stored_seq(cursor, attempt_seq)])
        case = schemas.load_cases_by_attempt(cursor, config, [attempt.seq]).get(attempt.seq)
        if case:
            seqs = cases.get_attempt_seqs_by_case(cursor, [case.seq])[case.seq]
        else:
            seqs = [each.seq for each in list_unassigned_session(cursor, attempt)]
        logins = login_search.list_logins_by_seq(
            cursor, [attempt.seq, *seqs[-MAX_DISPLAYED_ATTEMPTS:]]
        )
        history = reviews.list_case_reviews(cursor, [case.seq] if case else [])
        incident_seq = case.incident_seq if case else None
        user = config.users.get(attempt.user_id or "")
        snoozes = (
            schemas.load_snooze_views(cursor, config, get_utc_now(), get_utc_now(), user.id)
            if user
            else []
        )
        refusal = SELF_REVIEW_MESSAGE if is_own_user(config, actor.id, attempt.user_id) else None
        if OPT_OUT_REASONS.intersection(attempt.reasons):
            refusal = "This person is exempt from monitoring, so their logins are not reviewed."
        detail = SessionDetail(
            user=config.names.get(attempt.user_id or ""),
            case=case,
            logins=[LoginView.from_login(login, config) for login in logins],
            steps=schemas.load_step_views(cursor, config, history),
            incident=schemas.load_incident_views(cursor, config, [incident_seq]).get(incident_seq),
            snooze=next(iter(snoozes), None),
            frozen=bool(user and user.frozen),
            refusal=refusal,
            seen_through=seqs[-1],
        )
    context.timing_access.record_logins(actor, detail.logins)
    return detail


@operation(STAFF)
def read_incident(
    context: ReviewContext,
    actor: Actor,
    seq: int,
    states: Sequence[str] = (),
    *,
    only_mine: bool = False,
    limit: int = 500,
) -> IncidentDetail:
    """Return an incident with its cases in `states`, and assigned to `actor` if `only_mine`."""
    case_filter = CaseFilter(
        validate_states(states), assignee_ids=[actor.id] * only_mine, among=[-seq]
    )
    with open_case_snapshot(context) as cursor:
        config = context.config
        incident = schemas.load_incident_views(cursor, config, [seq]).get(seq)
        if incident is None:
            raise NotFoundError(
                f"There is no incident {seq}. Its logins may have expired or been erased."
            )
        selected = case_states.find_cases(cursor, case_filter, limit, riskiest_first=True)
        history = reviews.list_case_reviews(cursor, [each.case.seq for each in selected])
        return IncidentDetail(
            incident,
            [CaseView.from_state(each, config) for each in selected],
            _count_by_state(cursor, CaseFilter(among=[-seq])),
            cases.get_consumer_position(cursor).consumed_seq,
            schemas.load_step_views(cursor, config, history),
        )


@operation(STAFF)
def read_cases(
    context: ReviewContext,
    actor: Actor,
    case_seqs: Sequence[int],
    incident_seqs: Sequence[int] = (),
    states: Sequence[str] = (),
    *,
    only_mine: bool = False,
    limit: int = 500,
) -> list[CaseView]:
    """Return these cases and the cases of these incidents, riskiest first."""
    among = [*case_seqs, *(-seq for seq in incident_seqs)]
    with open_case_snapshot(context) as cursor:
        case_filter = CaseFilter(
            validate_states(states), assignee_ids=[actor.id] * only_mine, among=among
        )
        selected = (
            case_states.find_cases(cursor, case_filter, limit, riskiest_first=True) if among else []
        )
    return [CaseView.from_state(each, context.config) for each in selected]


@operation(STAFF)
def read_cases_by_attempt(
    context: ReviewContext, actor: Actor, seqs: Sequence[int]
) -> dict[int, CaseView]:
    """Return each attempt's case, by attempt seq. Attempts in no case are omitted."""
    with open_case_snapshot(context) as cursor:
        return schemas.load_cases_by_attempt(cursor, context.config, seqs)


@operation(STAFF)
def read_case_changes(
    context: ReviewContext, actor: Actor, after: int = 0, limit: int = 500
) -> list[ChangeView]:
    """Return the changes after seq `after`, oldest first. Seqs are stable across restarts."""
    with open_case_snapshot(context) as cursor:
        changes = cases.list_case_changes_after(cursor, after, limit)
        if not changes:
            return []
        config = context.config
        selected = schemas.load_case_views(cursor, config, [change.case_seq for change in changes])
        incidents = schemas.load_incident_views(
            cursor, config, [each.incident_seq for each in changes]
        )
        rows = reviews.list_reviews_by_seq(
            cursor, [each.review_seq for each in changes if each.review_seq]
        )
        steps = {step.seq: step for step in schemas.load_step_views(cursor, config, rows)}
    return [
        ChangeView(
            change.seq,
            change.changed_at,
            change.kind,
            change.attempt_seq,
            selected[change.case_seq],
            incidents.get(change.incident_seq),
            steps.get(change.review_seq or 0),
        )
        for change in changes
    ]


def _get_first_stored_seq(cursor: Cursor, seq: int) -> int:
    """Return the first stored attempt of case `seq`, which may outlive the one that numbers it."""
    members = cases.get_attempt_seqs_by_case(cursor, [seq]).get(seq) if 0 < seq <= MAX_SEQ else None
    return members[0] if members else seq


def _count_by_state(cursor: Cursor, case_filter: CaseFilter) -> dict[str, int]:
    counts = dict.fromkeys(STATES, 0)
    for each in case_states.count_cases_by_group(cursor, case_filter):
        counts[each.state] += each.cases
    return counts
