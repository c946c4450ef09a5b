import re

import pytest

from capture.files.directory_export import DirectoryRow
from keyatlas.core.errors import ConflictError, UnavailableError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.directory import smtp
from keyatlas.features.directory.service.mail import mail_invitations, send_due_mail, set_smtp
from keyatlas.features.directory.service.sync import sync_users
from keyatlas.features.directory.smtp import SmtpConfig, is_email_address
from tests.support.records import set_clock_offset
from tests.support.smtp import run_smtp_server
from tests.support.typists import ENROLLED

JOINERS = [
    DirectoryRow("joiner", email="joiner@example.org"),
    DirectoryRow("mistyped", email="unknown@example.org"),
]


@pytest.fixture
def mailbox(context):
    change_settings(context, CLI_ACTOR, {"public_url": "https://keyatlas.example.org"})
    rows = [*JOINERS, *(DirectoryRow(typist.name) for typist in ENROLLED)]
    sync_users(context, CLI_ACTOR, rows, max_leaver_count=0)
    with run_smtp_server() as running:
        yield running


def configure_smtp(context, mailbox, **options):
    config = SmtpConfig(host="127.0.0.1", port=mailbox.port, sender="it@example.org", **options)
    set_smtp(context, CLI_ACTOR, config)


def test_mail_invitations_sends_working_link(context, mailbox):
    configure_smtp(context, mailbox)
    report = mail_invitations(context, CLI_ACTOR, ["mistyped", "joiner"])
    [message] = mailbox.messages
    secret = re.search(r"https://keyatlas\.example\.org/enrol#(\S+)", message.get_content())[1]
    assert (report.sent, report.refused) == (["joiner"], ["mistyped"])
    assert message["To"] == "joiner@example.org"
    assert authenticate_bearer(context.config, secret).id == context.config.get_user("joiner").id


def test_mail_invitations_sends_nothing_if_one_user_has_no_address(context, mailbox):
    configure_smtp(context, mailbox)
    with pytest.raises(ConflictError, match="no e-mail address"):
        mail_invitations(context, CLI_ACTOR, ["joiner", ENROLLED[0].name])
    assert mailbox.messages == []


def test_send_due_mail_invites_nobody_by_default(context, mailbox):
    configure_smtp(context, mailbox)
    send_due_mail(context, CLI_ACTOR)
    assert mailbox.messages == []


def test_send_due_mail_invites_joiner_once_and_reminds_three_times(context, mailbox, monkeypatch):
    configure_smtp(context, mailbox, invites_joiners=True)
    for days in (0, 1, 7.1, 8, 14.2, 21.3, 28.4):
        set_clock_offset(monkeypatch, days=days)
        send_due_mail(context, CLI_ACTOR)
    subjects = [message["Subject"].split()[0] for message in mailbox.messages]
    assert subjects == ["Enrol", *["Reminder:"] * 3]


def test_set_smtp_rejects_remote_server_without_tls(context, mailbox, monkeypatch):
    monkeypatch.setattr(smtp, "is_loopback", lambda host: False)
    with pytest.raises(UnavailableError, match="STARTTLS"):
        configure_smtp(context, mailbox)


@pytest.mark.parametrize("text", ["a@b.org, c@d.org", "a@b.org\nBcc: c@d.org", "A <a@b.org>", "a@"])
def test_is_email_address_rejects_anything_but_one_address(text):
    assert not is_email_address(text)
