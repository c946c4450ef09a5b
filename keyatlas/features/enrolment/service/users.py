"""Administrators' operations on one user's enrolment."""

from dataclasses import replace

from keyatlas.core.errors import ConflictError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.enrolment.invitee_list import Invitation
from keyatlas.features.enrolment.service.invitations import replace_link
from keyatlas.features.enrolment.state import is_enrolment_blocked
from store import credentials, enrolments, profile_log
from store.audit.chain import AuditKind
from store.profile_log import ProfileAction
from store.rows import update

DEFAULT_TOP_UP_COUNT = 30
MAX_TOP_UP_COUNT = 200


@operation(ADMINS)
def confirm_user(
    context: EnrolmentContext, actor: Actor, name: str, *, confirmed: bool = True
) -> None:
    """Record that the user, and no other holder of their link, typed the enrolment."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        repetition_count = len(context.repetition_cache.get_repetitions(user.id))
        if confirmed and not repetition_count:
            raise ConflictError(f"{name!r} has typed nothing yet, so there is nothing to confirm.")
        update(unit_of_work.cursor, replace(user, confirmed=confirmed))
        action = "enrolment confirmed" if confirmed else "confirmation taken back"
        unit_of_work.add_audit_event(
            AuditKind.USER, user.id, action=action, repetitions=repetition_count
        )


@operation(ADMINS)
def suspend_user(
    context: EnrolmentContext, actor: Actor, name: str, *, suspended: bool = True
) -> None:
    """Suspend or resume the user's scoring and enrolment. Their profile is kept."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        update(unit_of_work.cursor, replace(user, suspended=suspended))
        unit_of_work.add_audit_event(
            AuditKind.USER, user.id, action="suspended" if suspended else "resumed"
        )


@operation(ADMINS)
def allow_top_up(
    context: EnrolmentContext, actor: Actor, name: str, count: int = DEFAULT_TOP_UP_COUNT
) -> None:
    """Accept the user's next `count` repetitions, even past the target and without the guard."""
    if not 1 <= count <= MAX_TOP_UP_COUNT:
        raise InvalidInputError(f"A top-up has 1 to {MAX_TOP_UP_COUNT} repetitions, not {count}.")
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if user.has_opted_out:
            raise ConflictError(f"{name!r} has declined, so they cannot be given a top-up.")
        if is_enrolment_blocked(context.config, user):
            raise ConflictError(
                f"The link of {name!r} is blocked, and an impostor may hold it. Issue a new link "
                "before the top-up."
            )
        target_count = len(context.repetition_cache.get_repetitions(user.id)) + count
        update(unit_of_work.cursor, replace(user, top_up_until=target_count, confirmed=False))
        unit_of_work.add_audit_event(AuditKind.USER, user.id, action="top-up allowed", count=count)


@operation(ADMINS)
def discard_sitting(context: EnrolmentContext, actor: Actor, name: str, number: int) -> int:
    """Retract sitting `number` from the user's profile, and return its repetition count."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        config = context.config
        user = config.get_user(name)
        repetitions = enrolments.list_enrolment_attempts(
            unit_of_work.cursor, user.id, config.password_version
        )
        seqs = [attempt.seq for attempt in repetitions if attempt.sitting == number]
        if not seqs:
            raise NotFoundError(f"The profile of {name!r} has no sitting {number}.")
        context.enrolment_guard.reset_user(user.id)
        # A top-up is counted from the profile's size, so a smaller profile would reopen it.
        update(unit_of_work.cursor, replace(user, top_up_until=0))
        unit_of_work.add_audit_event(
            AuditKind.ENROLMENT,
            user.id,
            rows=unit_of_work.create_log_entries(user.id, ProfileAction.RETRACT, seqs),
            action="sitting discarded",
            sitting=number,
            count=len(seqs),
        )
    return len(seqs)


@operation(ADMINS)
def reset_enrolment(context: EnrolmentContext, actor: Actor, name: str) -> Invitation:
    """Empty the user's profile, and return a new link, as an impostor may hold the old one."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        config = context.config
        user = config.get_user(name)
        samples = profile_log.load_profile_samples(
            unit_of_work.cursor, config.password_version, [user.id]
        )
        own_logins = credentials.list_learned_between(unit_of_work.cursor, [user.id], None, None)
        seqs = [*samples.seq.tolist(), *(seq for _, seq in own_logins)]
        next_round = user.enrolment_round + 1
        update(
            unit_of_work.cursor,
            replace(user, enrolment_round=next_round, confirmed=False, top_up_until=0),
        )
        unit_of_work.add_audit_event(
            AuditKind.ENROLMENT,
            user.id,
            rows=unit_of_work.create_log_entries(user.id, ProfileAction.RETRACT, seqs),
            action="reset",
            count=len(seqs),
        )
        return replace_link(unit_of_work, config, user)
