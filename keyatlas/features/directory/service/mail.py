"""Operations that set up SMTP, and that send invitations and reminders."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.features.directory.lifecycle import get_email_address, get_entry
from keyatlas.features.directory.smtp import SmtpConfig, connect_smtp, is_email_address
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.enrolment.service.invitations import get_linked_user_ids, reissue_link
from keyatlas.features.enrolment.state import is_enrolment_blocked
from store import directory_entries, integrations
from store.audit.chain import AuditKind
from store.directory_entries import DirectoryEntry
from store.identities import Consent, User
from store.rows import upsert

INTEGRATION_NAME = "smtp"
REMINDER_INTERVAL = timedelta(days=7)
MAX_REMINDER_COUNT = 3
INVITATION_SUBJECT = "Enrol your typing rhythm"
INVITATION_BODY = """\
Your organisation uses typing rhythm to notice when somebody else logs in as you.

This link explains what is recorded, and lets you agree or decline. It never asks for your own
password. It is yours alone, so do not forward this message.

{link}
"""
REMINDER_SUBJECT = "Reminder: finish enrolling your typing rhythm"
REMINDER_BODY = f"""\
Your enrolment is not finished. To go on, or to decline, open the link in the earlier message,
"{INVITATION_SUBJECT}". If you no longer have it, ask your administrator for a new one.
"""


@dataclass(frozen=True)
class MailReport:
    """The names of the users who were sent a message, and of those whose address was refused."""

    sent: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


@operation(ADMINS)
def set_smtp(context: AppContext, actor: Actor, config: SmtpConfig | None) -> None:
    """Store `config` after connecting to its server, or remove the configuration for None."""
    if config:
        if not is_email_address(config.sender):
            raise InvalidInputError(f"The sender {config.sender!r} is not an e-mail address.")
        _require_public_url(context.config)
        with connect_smtp(config):
            pass
    with context.begin_unit_of_work(actor) as unit_of_work:
        config_json = config.model_dump_json() if config else None
        integrations.save_integration(unit_of_work.cursor, INTEGRATION_NAME, config_json)
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS,
            action="SMTP server set" if config else "SMTP server removed",
            host=config.host if config else None,
        )


@operation(ADMINS)
def mail_invitations(context: AppContext, actor: Actor, names: Sequence[str]) -> MailReport:
    """Send each of `names` a new link, which replaces any earlier one."""
    if (smtp_config := _load_smtp_config(context)) is None:
        raise ConflictError("No SMTP server is set up. Run `keyatlas smtp set` first.")
    config, entries = context.config, _load_entries(context)
    recipients = {}
    for name in names:
        user = config.get_user(name)
        address = _find_address(config, entries[user.id])
        if user.suspended or address is None:
            cause = "is suspended" if user.suspended else "has no e-mail address as name or alias"
            raise ConflictError(f"{name!r} {cause}. Nothing was sent.")
        recipients[user.id] = address
    return _send_messages(context, actor, smtp_config, recipients, {})


@operation(ADMINS)
def send_due_mail(context: EnrolmentContext, actor: Actor) -> MailReport:
    """Send the reminders that are due and, if set up, invite the directory's joiners."""
    if (smtp_config := _load_smtp_config(context)) is None:
        return MailReport()
    config, invitees, reminded = context.config, {}, {}
    linked_ids = get_linked_user_ids(config)
    for user_id, entry in _load_entries(context).items():
        user, address = config.users[user_id], _find_address(config, entry)
        if not address or user.suspended or user.has_opted_out:
            continue
        if user_id in linked_ids:
            if _is_reminder_due(context, user, entry):
                reminded[user_id] = address
        elif entry.emails_json and not entry.mailed_at and user.consent == Consent.PENDING:
            invitees[user_id] = address
    invitees = invitees if smtp_config.invites_joiners and config.password else {}
    return _send_messages(context, actor, smtp_config, invitees, reminded)


def _is_reminder_due(context: EnrolmentContext, user: User, entry: DirectoryEntry) -> bool:
    config = context.config
    return bool(
        entry.mailed_at
        and get_utc_now() - entry.mailed_at >= REMINDER_INTERVAL
        and entry.reminder_count < MAX_REMINDER_COUNT
        and not is_enrolment_blocked(config, user)
        and len(context.repetition_cache.get_repetitions(user.id)) < config.settings.repetitions
    )


def _send_messages(
    context: AppContext,
    actor: Actor,
    smtp_config: SmtpConfig,
    invitees: dict[str, str],
    reminded: dict[str, str],
) -> MailReport:
    """Send invitations and reminders. Both arguments map user ids to addresses."""
    config, report = context.config, MailReport()
    if not (invitees or reminded):
        return report
    public_url = _require_public_url(config)
    if invitees:
        config.get_password()
    # The connection comes first, so that no link is replaced while the server is unreachable.
    with connect_smtp(smtp_config) as send_mail:
        for user_id, address in (invitees | reminded).items():
            name = config.names[user_id]
            if user_id in invitees:
                link = f"{public_url}{reissue_link(context, actor, name).path}"
                is_sent = send_mail(address, INVITATION_SUBJECT, INVITATION_BODY.format(link=link))
            else:
                is_sent = send_mail(address, REMINDER_SUBJECT, REMINDER_BODY)
            _record_message(context, actor, user_id, user_id in reminded, is_sent)
            (report.sent if is_sent else report.refused).append(name)
    return report


def _record_message(
    context: AppContext, actor: Actor, user_id: str, is_reminder: bool, is_sent: bool
) -> None:
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        if user_id not in context.config.users:
            return
        cursor = unit_of_work.cursor
        entry = directory_entries.find_user_entry(cursor, user_id)
        entry = entry or get_entry(context.config, {}, user_id)
        reminder_count = entry.reminder_count + 1 if is_reminder else 0
        upsert(cursor, replace(entry, mailed_at=unit_of_work.now, reminder_count=reminder_count))
        kind = "reminder" if is_reminder else "invitation"
        outcome = "mailed" if is_sent else "refused by the mail server"
        unit_of_work.add_audit_event(AuditKind.USER, user_id, action=f"{kind} {outcome}")


def _load_smtp_config(context: AppContext) -> SmtpConfig | None:
    with context.database.read() as cursor:
        stored = integrations.find_integration(cursor, INTEGRATION_NAME)
    return SmtpConfig.model_validate_json(stored) if stored else None


def _load_entries(context: AppContext) -> dict[str, DirectoryEntry]:
    config = context.config
    with context.database.read() as cursor:
        stored = directory_entries.load_entries_by_user(cursor)
    return {user_id: get_entry(config, stored, user_id) for user_id in config.users}


def _find_address(config: ConfigSnapshot, entry: DirectoryEntry) -> str | None:
    """Return the directory's address for the user, or else a name or alias that is one."""
    names = (config.names[entry.user_id], *config.aliases.get(entry.user_id, ()))
    candidates = (get_email_address(entry) or "", *names)
    return next((each for each in candidates if "@" in each and is_email_address(each)), None)


def _require_public_url(config: ConfigSnapshot) -> str:
    if not config.settings.public_url:
        raise ConflictError("Links in mail need an address: `keyatlas settings public_url=URL`.")
    return config.settings.public_url
