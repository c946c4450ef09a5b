"""Operations that freeze a profile and roll back its adaptation."""

from dataclasses import replace
from datetime import datetime

from keyatlas.core.context import AppContext
from keyatlas.core.permissions import ANALYSTS, Actor, operation
from store import credentials, profile_log
from store.audit.chain import AuditKind
from store.profile_log import ProfileAction
from store.rows import update


@operation(ANALYSTS)
def freeze_profile(context: AppContext, actor: Actor, name: str, *, frozen: bool = True) -> None:
    """Freeze or unfreeze the user's profile. A frozen profile scores, but does not adapt."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        update(unit_of_work.cursor, replace(user, frozen=frozen))
        unit_of_work.add_audit_event(
            AuditKind.PROFILE, user.id, action="frozen" if frozen else "unfrozen"
        )


@operation(ANALYSTS)
def roll_back_profile(context: AppContext, actor: Actor, name: str, since: datetime | None) -> int:
    """Retract the logins learned from `since` on (all if None), and return their count."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        config = context.config
        user = config.get_user(name)
        learned = profile_log.list_learned_between(
            unit_of_work.cursor, config.password_version, [user.id], since, None
        )
        learned += credentials.list_learned_between(unit_of_work.cursor, [user.id], since, None)
        unit_of_work.add_audit_event(
            AuditKind.PROFILE,
            user.id,
            rows=unit_of_work.create_log_entries(
                user.id, ProfileAction.RETRACT, [seq for _, seq in learned]
            ),
            action="rolled back" if since else "reset to its enrolment",
            since=since,
            count=len(learned),
        )
    return len(learned)
