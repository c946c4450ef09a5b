"""Deletion of the timings of own passwords that a new `credential_id` has replaced."""

from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.verification.service.rederivation import attest_decisions
from store import credentials
from store.audit.chain import AuditKind


@operation(ADMINS)
def delete_replaced_timings(context: PrivacyContext, actor: Actor) -> int:
    """Attest the decisions that used the timings, delete those, and return their count.

    A legal hold postpones it. The daily expiry removes the bytes from the database file.
    """
    with context.database.read() as cursor:
        replaced = credentials.list_replaced_credentials(cursor)
    user_ids_by_seq = {each.seq: each.user_id for each in replaced}
    if not any(_is_deletable(context, user_id) for user_id in user_ids_by_seq.values()):
        return 0
    # A replaced credential scores nothing, so this covers all its decisions.
    attest_decisions(context, actor)
    total_count = 0
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        for seq, user_id in user_ids_by_seq.items():
            if _is_deletable(context, user_id):
                count = credentials.delete_timings(unit_of_work.cursor, seq, unit_of_work.now)
                total_count += count
                unit_of_work.add_audit_event(
                    AuditKind.USER,
                    user_id,
                    action="replaced password's timings deleted",
                    deleted_credential=seq,
                    count=count,
                )
    return total_count


def _is_deletable(context: PrivacyContext, user_id: str) -> bool:
    user = context.config.users.get(user_id)
    return user is not None and not user.legal_hold
