"""Operations on snoozes, during which a user's logins are scored and stored but raise no alert."""

from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError
from keyatlas.core.permissions import ANALYSTS, STAFF, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.reviewers import is_own_user, record_notes, validate_note
from keyatlas.features.review.schemas import SnoozeView, load_snooze_views
from store.audit.chain import AuditKind
from store.review.reviews import Snooze

MAX_SNOOZE_DURATION = timedelta(days=30)


@operation(ANALYSTS)
def snooze_user(
    context: ReviewContext, actor: Actor, name: str, duration: timedelta, note: str = ""
) -> SnoozeView:
    """Snooze the user `name` for `duration`, replacing any current snooze, and return it."""
    note = validate_note(note)
    if not timedelta(0) < duration <= MAX_SNOOZE_DURATION:
        raise InvalidInputError(
            f"A snooze must end within {MAX_SNOOZE_DURATION.days} days from now."
        )
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        config = context.config
        user = config.get_user(name)
        if is_own_user(config, actor.id, user.id):
            raise ForbiddenError("Nobody snoozes their own logins. Ask a colleague.")
        ends_at = unit_of_work.now + duration
        _record_snooze(unit_of_work, user.id, ends_at, note)
    actor_label = config.get_label(actor.id)
    return SnoozeView(config.names[user.id], actor_label, unit_of_work.now, ends_at, note or None)


@operation(ANALYSTS)
def end_snooze(context: ReviewContext, actor: Actor, name: str) -> None:
    """End the user's snooze now. Raise `ConflictError` if there is none."""
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        config = context.config
        user = config.get_user(name)
        if not load_snooze_views(
            unit_of_work.cursor, config, unit_of_work.now, unit_of_work.now, user.id
        ):
            raise ConflictError(f"{name!r} is not snoozed.")
        _record_snooze(unit_of_work, user.id, unit_of_work.now, "")


@operation(STAFF)
def list_snoozes(context: ReviewContext, actor: Actor) -> list[SnoozeView]:
    """Return the snoozes in force, oldest first."""
    with context.database.read() as cursor:
        now = get_utc_now()
        return load_snooze_views(cursor, context.config, now, now)


def _record_snooze(unit_of_work: UnitOfWork, user_id: str, ends_at: datetime, note: str) -> None:
    [note_record] = record_notes(unit_of_work, note, [(user_id, None)])
    row = Snooze(
        unit_of_work.allocate_seq(Snooze),
        user_id,
        unit_of_work.actor.id,
        unit_of_work.now,
        ends_at,
        note_record,
    )
    action = "snoozed" if ends_at > unit_of_work.now else "ended"
    unit_of_work.add_audit_event(
        AuditKind.SNOOZE, user_id, rows=[row], action=action, until=ends_at
    )
