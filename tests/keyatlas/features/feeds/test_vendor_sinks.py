"""Slack, Teams, e-mail and Splunk, against local receivers that enforce each one's format."""

import json
import logging
import ssl
from datetime import timedelta

import pytest
from apprise.plugins.slack import NotifySlack

from capture.files.directory_export import DirectoryRow
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import export_trail
from keyatlas.features.directory.service.sync import sync_users
from keyatlas.features.feeds import selection
from keyatlas.features.feeds.delivery import DeliveryWorker
from keyatlas.features.feeds.service.feeds import add_feed, send_test_event
from keyatlas.features.feeds.sinks.base import DeliveryError, SinkKind
from tests.keyatlas.features.feeds.helpers import deliver, get_feed, submit_unscored
from tests.keyatlas.features.review.harness import ReviewHarness
from tests.support.smtp import run_smtp_server
from tests.support.tls import create_certificate

HOSTILE_TEXT = "<!channel> @here <at>all</at> [x](https://evil.example) *b*"
SLACK_URL = "https://hooks.slack.com/services/T000/B000/PATHSECRET"
SPLUNK_TOKEN = "11111111-2222-3333-4444-555555555555"


def check_slack_request(path, headers, body):
    """An incoming webhook needs JSON with `text`, `blocks` or `attachments`."""
    payload = json.loads(body)
    has_content = any(payload.get(key) for key in ("text", "blocks", "attachments"))
    return 200 if has_content and path.endswith("/T000/B000/PATHSECRET") else 400


def check_teams_request(path, headers, body):
    """A workflow needs its signature, and a message whose attachments are Adaptive Cards."""
    payload = json.loads(body)
    [attachment] = payload["attachments"]
    is_card = (attachment["contentType"], attachment["content"]["type"]) == (
        "application/vnd.microsoft.card.adaptive",
        "AdaptiveCard",
    )
    return 202 if is_card and payload["type"] == "message" and "sig=PATHSECRET" in path else 400


def check_splunk_request(path, headers, body):
    """The collector needs its token, and an `event` in each concatenated JSON object."""
    if headers["authorization"] != f"Splunk {SPLUNK_TOKEN}":
        return 403
    envelopes = [json.loads(line) for line in body.splitlines()]
    is_valid = all(each["event"] and isinstance(each["time"], float) for each in envelopes)
    return 200 if is_valid and path == "/services/collector/event" else 400


@pytest.fixture
def context(empty_context, monkeypatch):
    monkeypatch.setattr(selection, "NOTIFICATION_DELAY", timedelta(0))
    return empty_context


@pytest.fixture
def tls_receiver(create_receiver, tmp_path, monkeypatch):
    ca_file, key_file = create_certificate(tmp_path)
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls_context.load_cert_chain(ca_file, key_file)
    receiver = create_receiver().use_tls(tls_context).listen()
    for variable in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.setenv(variable, str(ca_file))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return receiver


@pytest.fixture(params=["slack", "teams"])
def chat_feed(request, context, tls_receiver, monkeypatch):
    if request.param == "slack":
        monkeypatch.setattr(NotifySlack, "webhook_url", f"{tls_receiver.origin}/services")
        tls_receiver.check_request, tls_receiver.body = check_slack_request, b"ok"
        url = SLACK_URL
    else:
        tls_receiver.check_request = check_teams_request
        url = f"{tls_receiver.origin.replace('https', 'workflows')}/workflow1/PATHSECRET"
    return add_feed(context, CLI_ACTOR, SinkKind.NOTIFICATION, url)


def open_case(context, **fields):
    submit_unscored(context, 3, **fields)


def test_chat_message_has_link_and_no_markup_from_user_text(context, chat_feed, tls_receiver):
    open_case(context, application=HOSTILE_TEXT)
    deliver(context, chat_feed)
    [payload] = tls_receiver.payloads
    text = json.dumps(payload, ensure_ascii=False)
    assert get_feed(context, chat_feed).delivered == 1
    assert "/review?session=1" in text and "channel" in text
    for markup in ("<!", "@here", "<at>", "[x]", "evil.example", "*b*", "mention", "github"):
        assert markup not in text


def test_chat_feed_gets_one_message_for_incident(context, chat_feed, tls_receiver):
    harness = ReviewHarness(context)
    sync_users(context, CLI_ACTOR, [DirectoryRow("victim")], max_leaver_count=0)
    for _ in range(40):
        harness.add_login("victim", "flagged")
        context.update_cases()
    deliver(context, chat_feed)
    [payload] = tls_receiver.payloads
    assert "/review?incident=1" in json.dumps(payload)
    assert get_feed(context, chat_feed).backlog == 0


def test_chat_feed_waits_for_notification_delay(context, chat_feed, tls_receiver, monkeypatch):
    monkeypatch.setattr(selection, "NOTIFICATION_DELAY", timedelta(hours=1))
    open_case(context)
    DeliveryWorker(context, chat_feed.id).deliver_batch()
    assert (tls_receiver.requests, get_feed(context, chat_feed).backlog) == ([], 1)


def test_failing_chat_feed_reveals_no_secret(context, chat_feed, tls_receiver, caplog):
    logging.getLogger("apprise").disabled = False  # as after a call of `dictConfig`
    caplog.set_level(logging.DEBUG, "apprise")
    tls_receiver.check_request = lambda *_: 404
    open_case(context)
    deliver(context, chat_feed)
    view = get_feed(context, chat_feed)
    assert (view.state, view.backlog) == ("failing", 1)
    assert "PATHSECRET" not in f"{view} {caplog.text} {export_trail(context, CLI_ACTOR)}"


def test_email_feed_sends_message_with_link(context):
    with run_smtp_server() as mailbox:
        url = f"mailto://127.0.0.1:{mailbox.port}?from=it@example.org&to=soc@example.org"
        feed = add_feed(context, CLI_ACTOR, SinkKind.NOTIFICATION, url)
        open_case(context, application="<a href=x>y</a>")
        deliver(context, feed)
    [message] = mailbox.messages
    content = message.get_body(("plain",)).get_content()
    assert (message["To"], message["Subject"][:8]) == ("soc@example.org", "keyatlas")
    assert "/review?session=1" in content and "<a" not in content


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("json://127.0.0.1/hook", "no Slack webhook"),
        ("mailto://mail.invalid?from=a@example.org&to=b@example.org", "verified TLS"),
        (f"{SLACK_URL}?verify=no", "verified TLS"),
    ],
)
def test_add_feed_rejects_unsafe_notification_url(context, url, message):
    with pytest.raises(InvalidInputError, match=message):
        add_feed(context, CLI_ACTOR, SinkKind.NOTIFICATION, url)


def add_splunk_feed(context, receiver, token=SPLUNK_TOKEN, **options):
    receiver.check_request = check_splunk_request
    return add_feed(context, CLI_ACTOR, SinkKind.SPLUNK, receiver.origin, token=token, **options)


def test_splunk_feed_sends_batch_in_one_request(context, tls_receiver):
    feed = add_splunk_feed(context, tls_receiver, topics=["logins"])
    submit_unscored(context, 2)
    deliver(context, feed)
    assert (get_feed(context, feed).delivered, len(tls_receiver.requests)) == (2, 1)
    assert feed.secret is None


def test_splunk_feed_reports_wrong_token(context, tls_receiver):
    feed = add_splunk_feed(context, tls_receiver, token="wrong")
    with pytest.raises(DeliveryError, match="403"):
        send_test_event(context, CLI_ACTOR, feed.id)


def test_min_severity_skips_lower_events(context, tls_receiver):
    feed = add_splunk_feed(context, tls_receiver, topics=["logins"], min_severity="medium")
    submit_unscored(context, 2)
    deliver(context, feed)
    view = get_feed(context, feed)
    assert (tls_receiver.requests, view.delivered, view.backlog) == ([], 0, 0)


def test_secret_header_is_sent_and_never_shown(context, receiver):
    headers = {"X-Api-Key": "header-secret"}
    feed = add_feed(context, CLI_ACTOR, SinkKind.WEBHOOK, receiver.url, headers=headers)
    send_test_event(context, CLI_ACTOR, feed.id)
    assert receiver.requests[0][0]["X-Api-Key"] == "header-secret"
    assert "header-secret" not in f"{get_feed(context, feed)} {export_trail(context, CLI_ACTOR)}"


@pytest.mark.parametrize("headers", [{"A": "b\r\nHost: c"}, {"a b": "c"}, {"Content-Length": "1"}])
def test_add_feed_rejects_invalid_header(context, receiver, headers):
    with pytest.raises(InvalidInputError, match="header"):
        add_feed(context, CLI_ACTOR, SinkKind.WEBHOOK, receiver.url, headers=headers)
