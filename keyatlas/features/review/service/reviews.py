"""Operations that review and assign login sessions, and undo reviews."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import ANALYSTS, STAFF, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.manual_cases import get_or_create_cases, load_attempts
from keyatlas.features.review.profile_updates import (
    SESSION_LOOKUP_WINDOW,
    ProfileUpdate,
    ProfileUpdatePlanner,
)
from keyatlas.features.review.reviewers import (
    SELF_REVIEW_MESSAGE,
    find_actor_user_id,
    record_notes,
    validate_note,
)
from store.audit.chain import AuditKind
from store.profile_log import ProfileAction
from store.review import case_states, cases, reviews
from store.review.case_states import CaseState, ReviewState
from store.review.cases import CaseChange, ChangeKind
from store.review.reviews import Review
from store.rows import insert

OUTCOMES = (ReviewState.IMPOSTOR.value, ReviewState.GENUINE.value, ReviewState.DISMISSED.value)
ASSIGNED, NOTED, UNDONE = "assigned", "noted", "undone"
UNASSIGNED = ""
MAX_BATCH_SIZE = 500


@dataclass(frozen=True)
class ReviewResult:
    """`review_seqs` are the input of `undo_reviews`. The other numbers are counts."""

    case_seqs: list[int]
    review_seqs: list[int]
    taught: int
    retracted: int
    own_left_out: int = 0
    already_reviewed: int = 0


@operation(STAFF)
def list_assignees(context: ReviewContext, actor: Actor) -> list[str]:
    """Return the names of the accounts that a case can be assigned to."""
    config = context.config
    analyst_ids = (each.id for each in config.accounts.values() if each.role in ANALYSTS)
    return sorted((config.names[account_id] for account_id in analyst_ids), key=str.casefold)


@operation(ANALYSTS)
def review_sessions(
    context: ReviewContext,
    actor: Actor,
    attempt_seqs: Sequence[int],
    outcome: str | None = None,
    *,
    note: str = "",
    assignee: str | None = None,
    seen_through: int | None = None,
    only_unreviewed: bool = False,
    seen_reviews: Sequence[int] | None = None,
) -> ReviewResult:
    """Give these attempts' sessions an outcome, a note or an assignee, in one transaction.

    An `assignee` of None is left unchanged, and `UNASSIGNED` clears it. Attempts after
    `seen_through` are not covered, so one that arrives during the review keeps the case open.
    `seen_reviews` holds each case's `review_seq` as displayed: a case with any other review in
    force is skipped. Raises `ConflictError` if every case is skipped.
    """
    note = validate_note(note)
    _check_request(attempt_seqs, outcome, note, assignee)
    with (
        context.lock_cases(),
        context.begin_unit_of_work(actor, alters_config=False) as unit_of_work,
    ):
        config, cursor = context.config, unit_of_work.cursor
        attempts = load_attempts(cursor, attempt_seqs)
        own_id = find_actor_user_id(config, actor.id)
        reviewable = [
            attempt for attempt in attempts if own_id is None or attempt.user_id != own_id
        ]
        if not reviewable:
            raise ForbiddenError(SELF_REVIEW_MESSAGE)
        case_seqs, created_seqs = get_or_create_cases(unit_of_work, reviewable)
        found = list(case_states.get_case_states(cursor, case_seqs).values())
        states = [each for each in found if not (only_unreviewed and each.state in OUTCOMES)]
        if seen_reviews is not None:
            replaceable = {None, *seen_reviews}
            states = [each for each in states if each.ruling_seq in replaceable]
        if not states:
            reviewer = config.get_label(found[0].reviewer_id or "")
            raise ConflictError(f"{reviewer} has just reviewed this as {found[0].outcome}.")
        steps = _create_draft_steps(unit_of_work, states, note)
        if assignee is not None:
            assignee_id = _resolve_assignee_id(config, assignee, states)
            steps = [replace(step, action=ASSIGNED, assignee_id=assignee_id) for step in steps]
        if outcome is not None:
            steps = _apply_outcome(unit_of_work, config, states, steps, outcome, seen_through)
        alerts = created_seqs if outcome in (None, ReviewState.IMPOSTOR) else set()
        result = _record_steps(unit_of_work, steps, alerts)
    return replace(
        result,
        own_left_out=len(attempts) - len(reviewable),
        already_reviewed=len(found) - len(states),
    )


@operation(ANALYSTS)
def undo_reviews(context: ReviewContext, actor: Actor, review_seqs: Sequence[int]) -> ReviewResult:
    """Restore each case and profile to its state before the review. Both steps stay audited."""
    _check_count(review_seqs)
    with (
        context.lock_cases(),
        context.begin_unit_of_work(actor, alters_config=False) as unit_of_work,
    ):
        config, cursor = context.config, unit_of_work.cursor
        outcome_steps = reviews.list_reviews_by_seq(
            cursor, [seq for seq in review_seqs if 0 < seq <= MAX_SEQ]
        )
        states = case_states.get_case_states(
            cursor, [outcome_step.case_seq for outcome_step in outcome_steps]
        )
        if len(outcome_steps) < len(set(review_seqs)) or any(
            each.case_seq not in states for each in outcome_steps
        ):
            raise NotFoundError(
                "There is no such review. Its login may have expired or been erased."
            )
        own_id = find_actor_user_id(config, actor.id)
        if own_id and any(outcome_step.user_id == own_id for outcome_step in outcome_steps):
            raise ForbiddenError(SELF_REVIEW_MESSAGE)
        outcome_steps = [
            each for each in outcome_steps if states[each.case_seq].ruling_seq == each.seq
        ]
        if not outcome_steps:
            raise ConflictError("This review was already undone, or replaced by a later one.")
        affected_seqs = [
            seq
            for outcome_step in outcome_steps
            for seq in (*outcome_step.taught, *outcome_step.retracted)
        ]
        planner = ProfileUpdatePlanner(cursor, config, affected_seqs)
        drafts = _create_draft_steps(
            unit_of_work, [states[outcome_step.case_seq] for outcome_step in outcome_steps], ""
        )
        steps = [
            _with_profile_update(
                replace(draft, action=UNDONE, ruling_seq=outcome_step.replaced_seq),
                planner.plan_undo(outcome_step),
            )
            for draft, outcome_step in zip(drafts, outcome_steps, strict=True)
        ]
        return _record_steps(unit_of_work, steps, set())


def close_case_as_genuine(
    unit_of_work: UnitOfWork, state: CaseState, through_seq: int, note: str
) -> None:
    """Rule the case genuine up to the attempt `through_seq`, without changing any profile.

    It must precede other audit events in `unit_of_work`, and requires `lock_cases`.
    """
    [draft] = _create_draft_steps(unit_of_work, [state], note)
    step = _with_outcome(draft, ReviewState.GENUINE, through_seq)
    _record_steps(unit_of_work, [step], set())


def _check_request(
    seqs: Sequence[int], outcome: str | None, note: str, assignee: str | None
) -> None:
    _check_count(seqs)
    if outcome not in (None, *OUTCOMES):
        raise InvalidInputError(f"The outcome {outcome!r} is not one of {', '.join(OUTCOMES)}.")
    if outcome is None and not note and assignee is None:
        raise InvalidInputError("Give an outcome, a note or an assignee.")


def _check_count(seqs: Sequence[int]) -> None:
    if not 0 < len(seqs) <= MAX_BATCH_SIZE:
        raise InvalidInputError(f"Choose 1 to {MAX_BATCH_SIZE} at a time, not {len(seqs)}.")


def _resolve_assignee_id(
    config: ConfigSnapshot, name: str, states: Sequence[CaseState]
) -> str | None:
    if name == UNASSIGNED:
        return None
    account = config.get_account(name)
    if account.role not in ANALYSTS:
        raise ConflictError(f"{name!r} has the {account.role} role, which does not review.")
    own_id = find_actor_user_id(config, account.id)
    if own_id and any(each.case.user_id == own_id for each in states):
        raise ConflictError(f"{name!r} cannot be assigned their own logins.")
    return account.id


def _create_draft_steps(
    unit_of_work: UnitOfWork, states: Sequence[CaseState], note: str
) -> list[Review]:
    """Return, for each case, a step that carries `note` and changes nothing else."""
    records = record_notes(
        unit_of_work, note, [(each.case.user_id, each.case.seq) for each in states]
    )
    return [
        Review(
            seq=unit_of_work.allocate_seq(Review),
            case_seq=each.case.seq,
            user_id=each.case.user_id,
            actor_id=unit_of_work.actor.id,
            recorded_at=unit_of_work.now,
            action=NOTED,
            raised_at=each.case.raised_at,
            through_seq=each.case.last_seq,
            ruling_seq=each.ruling_seq,
            replaced_seq=None,
            assignee_id=each.assignee_id,
            note_record=record,
            taught=[],
            retracted=[],
        )
        for each, record in zip(states, records, strict=True)
    ]


def _apply_outcome(
    unit_of_work: UnitOfWork,
    config: ConfigSnapshot,
    states: Sequence[CaseState],
    drafts: Sequence[Review],
    outcome: str,
    seen_through: int | None,
) -> list[Review]:
    case_seqs = [draft.case_seq for draft in drafts]
    members = cases.get_attempt_seqs_by_case(unit_of_work.cursor, case_seqs)
    earlier: dict[int, list[Review]] = {seq: [] for seq in case_seqs}
    for step in reviews.list_case_reviews(unit_of_work.cursor, case_seqs):
        earlier[step.case_seq].append(step)
    session_attempts: dict[int, list[int]] = {}
    if outcome == ReviewState.IMPOSTOR:
        session_attempts = cases.list_session_attempts(
            unit_of_work.cursor, [each.case for each in states], SESSION_LOOKUP_WINDOW
        )
    affected_seqs = {
        seq
        for member_seqs in (*members.values(), *session_attempts.values())
        for seq in member_seqs
    }
    planner = ProfileUpdatePlanner(unit_of_work.cursor, config, sorted(affected_seqs))
    outcome_steps = []
    for draft in drafts:
        member_seqs = members[draft.case_seq]
        session_seqs = sorted({*member_seqs, *session_attempts.get(draft.case_seq, [])})
        seen_seqs = [seq for seq in member_seqs if seen_through is None or seq <= seen_through]
        if not seen_seqs:
            raise InvalidInputError(
                f"seen_through={seen_through} precedes every attempt of case {draft.case_seq}."
            )
        outcome_step = _with_outcome(draft, outcome, seen_seqs[-1])
        update = planner.plan_review(outcome, seen_seqs, session_seqs, earlier[draft.case_seq])
        outcome_steps.append(_with_profile_update(outcome_step, update))
    return outcome_steps


def _with_outcome(draft: Review, outcome: str, through_seq: int) -> Review:
    return replace(
        draft,
        action=outcome,
        through_seq=through_seq,
        ruling_seq=draft.seq,
        replaced_seq=draft.ruling_seq,
    )


def _with_profile_update(step: Review, update: ProfileUpdate) -> Review:
    return replace(step, taught=update.added_seqs, retracted=update.retracted_seqs)


def _record_steps(
    unit_of_work: UnitOfWork, steps: Sequence[Review], newly_opened: set[int]
) -> ReviewResult:
    changes = []
    for step in steps:
        unit_of_work.add_audit_event(
            AuditKind.REVIEW, step.user_id, rows=[step], action=step.action, attempt=step.case_seq
        )
        if step.user_id and (step.taught or step.retracted):
            # In a record of their own, because the profile log outlives a review that expires.
            entries = [
                *unit_of_work.create_log_entries(step.user_id, ProfileAction.LEARN, step.taught),
                *unit_of_work.create_log_entries(
                    step.user_id, ProfileAction.RETRACT, step.retracted
                ),
            ]
            action = "taught by a review" if step.taught else "taken back by a review"
            unit_of_work.add_audit_event(
                AuditKind.PROFILE, step.user_id, rows=entries, action=action, review=step.seq
            )
        kinds = [
            *[ChangeKind.OPENED] * (step.case_seq in newly_opened),
            *[ChangeKind.REVIEWED] * (step.action in OUTCOMES),
            *[ChangeKind.REVIEW_UNDONE] * (step.action == UNDONE),
        ]
        change_fields = (step.case_seq, step.through_seq, None, step.seq)
        changes += [
            CaseChange(
                unit_of_work.allocate_seq(CaseChange), unit_of_work.now, kind, *change_fields
            )
            for kind in kinds
        ]
    insert(unit_of_work.cursor, changes)
    return ReviewResult(
        case_seqs=[step.case_seq for step in steps],
        review_seqs=[step.seq for step in steps],
        taught=sum(len(step.taught) for step in steps),
        retracted=sum(len(step.retracted) for step in steps),
    )
