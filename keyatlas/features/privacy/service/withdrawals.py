"""Withdrawal of consent: approval, erasure, and the release of retained cases.

An invitation link may be stolen, so a withdrawal through it only stops collection. Erasure waits
for an administrator or for `ERASURE_DELAY`, and retains the cases that are evidence of an
intrusion.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.enrolment.notice import ERASURE_DELAY
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.erasure import erase_all_but_cases, erase_all_but_name
from keyatlas.features.privacy.withdrawal_ledger import WithdrawalStep, record_withdrawal_step
from store import identities
from store.audit.chain import AuditKind
from store.database import Cursor
from store.erasure import partial_erasure
from store.identities import Consent, User
from store.rows import update


@dataclass(frozen=True)
class Withdrawal:
    """`erasure_due_at` is null once it is approved. `retained_cases` holds case numbers."""

    name: str
    withdrawn_at: datetime | None
    approved: bool
    erasure_due_at: datetime | None
    retained_cases: list[int]
    legal_hold: bool


@operation(STAFF)
def list_withdrawals(context: PrivacyContext, actor: Actor) -> list[Withdrawal]:
    """Return the withdrawals that await approval or the release of cases, in order of name."""
    config = context.config
    users = [user for _, user in config.users_by_name if user.has_opted_out]
    with context.database.read() as cursor:
        unerased_ids = _select_unerased(context, cursor, [user.id for user in users])
        withdrawals = [
            _describe_withdrawal(cursor, config.names[user.id], user)
            for user in users
            if user.consent == Consent.WITHDRAWAL_PENDING or user.id in unerased_ids
        ]
    return [each for each in withdrawals if not each.approved or each.retained_cases]


@operation(ADMINS)
def approve_withdrawal(context: PrivacyContext, actor: Actor, name: str) -> None:
    """Exempt the user, and erase all of their data but the retained cases."""
    with context.lock_cases(), context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if user.consent != Consent.WITHDRAWAL_PENDING:
            raise ConflictError(f"{name!r} has no pending withdrawal to approve.")
        exempt_and_erase(context, unit_of_work, user, "withdrawal approved")


@operation(ADMINS)
def release_cases(context: PrivacyContext, actor: Actor, name: str) -> None:
    """Erase the cases that were retained after the user's approved withdrawal."""
    with context.lock_cases(), context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if user.consent != Consent.DECLINED:
            raise ConflictError(f"{name!r} has no approved withdrawal, so no case was released.")
        if user.legal_hold:
            raise ConflictError(f"{name!r} is on legal hold, so no case was released.")
        case_count = len(partial_erasure.list_retained_cases(unit_of_work.cursor, user.id))
        if not case_count:
            raise ConflictError(f"{name!r} has no retained cases.")
        successor = erase_all_but_name(context, unit_of_work, user)
        unit_of_work.add_audit_event(
            AuditKind.CONSENT, successor.id, action="cases released", count=case_count
        )


@operation(ADMINS)
def finish_withdrawals(context: PrivacyContext, actor: Actor) -> None:
    """Erase what a delay, a legal hold or a retained case has kept, once that has ended."""
    due_ids = [user.id for user in context.config.users.values() if _is_due(context, user)]
    with context.database.read() as cursor:
        user_ids = _select_unerased(context, cursor, due_ids)
    for user_id in user_ids:
        with context.lock_cases(), context.begin_unit_of_work(actor) as unit_of_work:
            user = context.config.users.get(user_id)
            if user and user.has_opted_out:
                successor = _erase_withdrawn_user(context, unit_of_work, user)
                if successor.id != user.id:
                    unit_of_work.add_audit_event(
                        AuditKind.CONSENT, successor.id, action="withdrawn"
                    )


def exempt_and_erase(
    context: PrivacyContext, unit_of_work: UnitOfWork, user: User, action: str
) -> None:
    """Exempt `user`, erase what may be erased, and record `action`. Requires `lock_cases`."""
    exempt = replace(user, consent=Consent.DECLINED, confirmed=False, top_up_until=0)
    record_withdrawal_step(context.data_directory, exempt, WithdrawalStep.APPROVED)
    update(unit_of_work.cursor, exempt)
    unit_of_work.changed_user_ids.add(user.id)
    unit_of_work.add_audit_event(
        AuditKind.CONSENT, _erase_withdrawn_user(context, unit_of_work, exempt).id, action=action
    )


def is_partly_erased(context: PrivacyContext, user: User) -> bool:
    """Return whether only retained cases are left under this user's id."""
    return any(erasure.id == user.id for erasure in context.config.tables.erasures)


def _erase_withdrawn_user(context: PrivacyContext, unit_of_work: UnitOfWork, user: User) -> User:
    """Return the user as stored afterwards, which has a new id if nothing was retained."""
    if user.legal_hold or not _select_unerased(context, unit_of_work.cursor, [user.id]):
        return user
    case_seqs = partial_erasure.list_retained_cases(unit_of_work.cursor, user.id)
    if not case_seqs:
        return erase_all_but_name(context, unit_of_work, user)
    if not is_partly_erased(context, user):
        erase_all_but_cases(context, unit_of_work, user, case_seqs)
    return user


def _select_unerased(context: PrivacyContext, cursor: Cursor, user_ids: list[str]) -> set[str]:
    """Return those of `user_ids` who have stored timings or retained cases."""
    if not user_ids:
        return set()
    partly_erased_ids = {erasure.id for erasure in context.config.tables.erasures}
    return {
        *identities.filter_users_with_timings(cursor, user_ids),
        *partly_erased_ids.intersection(user_ids),
    }


def _is_due(context: PrivacyContext, user: User) -> bool:
    if user.consent == Consent.WITHDRAWAL_PENDING and user.withdrawn_at:
        return context.clock_monitor.get_trusted_time() - user.withdrawn_at >= ERASURE_DELAY
    return user.consent == Consent.DECLINED


def _describe_withdrawal(cursor: Cursor, name: str, user: User) -> Withdrawal:
    approved = user.consent == Consent.DECLINED
    due_at = user.withdrawn_at + ERASURE_DELAY if user.withdrawn_at and not approved else None
    case_seqs = partial_erasure.list_retained_cases(cursor, user.id)
    return Withdrawal(name, user.withdrawn_at, approved, due_at, case_seqs, user.legal_hold)
