"""Giving, declining and withdrawing consent to monitoring."""

from dataclasses import dataclass, replace

from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.permissions import ADMINS, APPLICATIONS, ENROLLEES, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.enrolment.link_expiry import renew_link
from keyatlas.features.enrolment.notice import build_notice, compute_notice_version
from keyatlas.features.enrolment.service.invitations import create_user
from keyatlas.features.enrolment.state import (
    EnrolmentState,
    build_enrolment_state,
    get_enrollee,
    needs_new_link,
)
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.withdrawals import exempt_and_erase, is_partly_erased
from keyatlas.features.privacy.withdrawal_ledger import WithdrawalStep, record_withdrawal_step
from store.audit.chain import AuditKind
from store.identities import Consent, User
from store.rows import update


@dataclass(frozen=True)
class Notice:
    """The consent notice. `version` changes with its text."""

    version: str
    paragraphs: list[str]


@dataclass(frozen=True)
class ConsentStatus:
    """A user's stored name, and `given`, `declined` or `withdrawal_pending`."""

    user: str
    consent: str


@operation(APPLICATIONS)
def read_notice(context: PrivacyContext, actor: Actor) -> Notice:
    """Return the notice that a site shows before `record_login_consent`."""
    settings = context.config.settings
    return Notice(compute_notice_version(settings), build_notice(settings))


@operation(APPLICATIONS)
def record_login_consent(
    context: PrivacyContext,
    actor: Actor,
    name: str,
    *,
    given: bool,
    notice_version: str | None = None,
) -> ConsentStatus:
    """Record the answer that the user `name` gave during a login, creating the user if unknown.

    Declining after agreeing is a withdrawal, which alerts staff as one through a link does.
    """
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.find_user(name) or create_user(unit_of_work, context.config, name)
        consent = _apply_answer(context, unit_of_work, user, given, notice_version)
    return ConsentStatus(context.config.names.get(user.id, name), consent)


@operation(ENROLLEES)
def set_consent(
    context: PrivacyContext, actor: Actor, *, given: bool, notice_version: str | None = None
) -> EnrolmentState:
    """Give, decline or withdraw the actor's consent, and return their enrolment state.

    Raise `ConflictError` if `given` is true and `notice_version` is not the current version.
    """
    renew_link(context, actor)
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = get_enrollee(context.config, actor)
        if given and needs_new_link(context.config, user):
            raise ForbiddenError(
                "Enrolling after a withdrawal needs a new link. Ask your administrator."
            )
        _apply_answer(context, unit_of_work, user, given, notice_version)
    return build_enrolment_state(context, actor)


@operation(ADMINS)
def exempt_user(context: PrivacyContext, actor: Actor, name: str) -> None:
    """Decline or withdraw consent on a user's behalf. Only that user can give it again."""
    with context.lock_cases(), context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if user.consent == Consent.PENDING:
            exempt_and_erase(context, unit_of_work, user, "declined")
        elif user.consent != Consent.DECLINED:
            withdrawn = replace(user, withdrawn_at=user.withdrawn_at or unit_of_work.now)
            exempt_and_erase(context, unit_of_work, withdrawn, "withdrawn")


def _apply_answer(
    context: PrivacyContext,
    unit_of_work: UnitOfWork,
    user: User,
    given: bool,
    notice_version: str | None,
) -> str:
    """Store the user's answer to the notice, and return their consent afterwards."""
    if given:
        if user.consent != Consent.GIVEN:
            _give_consent(context, unit_of_work, user, notice_version)
        return Consent.GIVEN
    if user.has_opted_out:
        return user.consent
    if user.consent == Consent.PENDING:
        update(unit_of_work.cursor, replace(user, consent=Consent.DECLINED))
        unit_of_work.add_audit_event(AuditKind.CONSENT, user.id, action="declined")
        return Consent.DECLINED
    _request_withdrawal(context, unit_of_work, user)
    return Consent.WITHDRAWAL_PENDING


def _give_consent(
    context: PrivacyContext, unit_of_work: UnitOfWork, user: User, notice_version: str | None
) -> None:
    settings = context.config.settings
    if is_partly_erased(context, user):
        raise ConflictError(
            "An administrator must complete your withdrawal before you enrol again."
        )
    if notice_version not in (None, compute_notice_version(settings)):
        raise ConflictError("The notice has changed. Read it again before you agree.")
    record_withdrawal_step(context.data_directory, user, WithdrawalStep.CANCELLED)
    update(
        unit_of_work.cursor,
        replace(user, consent=Consent.GIVEN, confirmed=False, withdrawn_at=None),
    )
    unit_of_work.add_audit_event(
        AuditKind.CONSENT, user.id, action="given", retention_days=settings.retention_days
    )


def _request_withdrawal(context: PrivacyContext, unit_of_work: UnitOfWork, user: User) -> None:
    pending = replace(
        user, consent=Consent.WITHDRAWAL_PENDING, top_up_until=0, withdrawn_at=unit_of_work.now
    )
    record_withdrawal_step(context.data_directory, pending, WithdrawalStep.REQUESTED)
    update(unit_of_work.cursor, pending)
    unit_of_work.changed_user_ids.add(user.id)
    unit_of_work.add_audit_event(AuditKind.CONSENT, user.id, action="withdrawn")
    unit_of_work.add_audit_event(AuditKind.ALERT, user.id, action="withdrawal requested")
