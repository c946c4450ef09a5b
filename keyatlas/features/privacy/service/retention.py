"""Retention: login attempts expire, and enrolment attempts stay while the user is enrolled."""

from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.training.service.models import delete_models
from keyatlas.features.verification.service.rederivation import attest_decisions
from store import credentials, feeds, models, profile_log
from store.audit.chain import AuditKind
from store.erasure import deletion
from store.models import ModelState
from store.profile_log import ProfileAction

ROLLBACK_MODEL_COUNT = 3


@operation(ADMINS)
def expire_old_records(
    context: PrivacyContext, actor: Actor, *, as_of: datetime | None = None
) -> int:
    """Delete what has expired at `as_of` (default: now), and return the number of logins."""
    as_of = as_of or get_utc_now()
    retention = timedelta(days=context.config.settings.retention_days)
    # The cutoff is a day boundary, so that attestation and the rewrite run once a day.
    cutoff = _truncate_to_day(as_of - retention)
    # Adaptations are retracted at half the period, so a decision stays re-derivable that long.
    _retract_old_adaptations(context, actor, _truncate_to_day(as_of - retention / 2))
    with context.database.write() as cursor:
        feeds.delete_checkpoints_before(cursor, cutoff)
        if credentials.delete_credentials_before(cursor, _truncate_to_day(as_of)):
            context.data_directory.rewrite_marker.touch()
    with context.database.read() as cursor:
        has_expired_rows = deletion.has_expired_records(
            cursor, cutoff, _list_held_user_ids(context)
        )
    if not has_expired_rows:
        _rewrite_if_due(context)
        return 0
    with context.maintenance_lock:
        # Each pass attests the logins received during the previous one. The last pass holds the
        # write lock, because a later decision could depend on a login about to be deleted.
        attest_decisions(context, actor)
        attest_decisions(context, actor)
        with context.database.write_lock:
            attest_decisions(context, actor)
            context.data_directory.rewrite_marker.touch()
            login_count = _delete_expired(context, actor, cutoff)
        _rewrite_if_due(context)
    return login_count


@operation(STAFF)
def get_expiry_pause(context: PrivacyContext, actor: Actor) -> datetime | None:
    """Return the time at which expiry is paused after a clock gap, or None if it is not."""
    return context.clock_monitor.get_expiry_pause()


@operation(ADMINS)
def delete_unused_models(context: PrivacyContext, actor: Actor) -> None:
    """Delete the former models that made no stored decision, except the latest few.

    `ROLLBACK_MODEL_COUNT` former models are always kept for rollback.
    """
    with context.training_lock:
        former_ids = [v.id for v in context.config.tables.models if v.state == ModelState.FORMER]
        if unused_ids := set(former_ids[::-1][ROLLBACK_MODEL_COUNT:]):
            with context.database.read() as cursor:
                unused_ids -= models.get_referenced_model_ids(cursor)
        if unused_ids:
            delete_models(context, actor, unused_ids, "no longer needed")


def _rewrite_if_due(context: PrivacyContext) -> None:
    if context.data_directory.rewrite_marker.exists():
        with context.maintenance_lock:
            context.database.purge_deleted(context.data_directory.scratch)
            context.data_directory.rewrite_marker.unlink(missing_ok=True)


def _delete_expired(context: PrivacyContext, actor: Actor, cutoff: datetime) -> int:
    with context.begin_unit_of_work(actor) as unit_of_work:
        held_user_ids = _list_held_user_ids(context)
        login_count = deletion.delete_expired(unit_of_work.cursor, cutoff, held_user_ids)
        unit_of_work.changed_user_ids.update(context.config.users)
        unit_of_work.add_audit_event(
            AuditKind.EXPIRY, before=cutoff, held=held_user_ids, login_attempts=login_count
        )
    return login_count


def _retract_old_adaptations(context: PrivacyContext, actor: Actor, until: datetime) -> None:
    seqs_by_user: dict[str, list[int]] = {}
    with context.database.read() as cursor:
        version = context.config.password_version
        for user_id, seq in (
            *profile_log.list_learned_between(cursor, version, None, None, until),
            *credentials.list_learned_between(cursor, None, None, until),
        ):
            seqs_by_user.setdefault(user_id, []).append(seq)
    if not seqs_by_user:
        return
    with context.begin_unit_of_work(actor) as unit_of_work:
        for user_id in seqs_by_user.keys() & context.config.users.keys():
            entries = unit_of_work.create_log_entries(
                user_id, ProfileAction.RETRACT, seqs_by_user[user_id]
            )
            unit_of_work.add_audit_event(
                AuditKind.PROFILE, user_id, rows=entries, action="aged out", count=len(entries)
            )


def _truncate_to_day(timestamp: datetime) -> datetime:
    return timestamp.replace(hour=0, minute=0, second=0, microsecond=0)


def _list_held_user_ids(context: PrivacyContext) -> list[str]:
    return [user.id for user in context.config.users.values() if user.legal_hold]
