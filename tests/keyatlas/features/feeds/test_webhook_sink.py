import json
import ssl
from contextlib import closing
from datetime import timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks import WebhookVerificationError

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.feeds import delivery
from keyatlas.features.feeds.service import feeds
from keyatlas.features.feeds.sinks import http
from keyatlas.features.feeds.sinks.base import DeliveryError
from keyatlas.features.privacy.service.erasure import erase_user, preview_erasure
from tests.keyatlas.features.feeds.helpers import (
    CLI_ACTOR,
    create_feed,
    deliver,
    get_attempt_seqs,
    get_feed,
    list_events,
    submit_unscored,
)
from tests.support.tls import create_certificate
from tests.support.typists import ENROLLED


def test_webhook_sends_new_events_with_standard_signature(empty_context, receiver):
    submit_unscored(empty_context, 3, source="earlier")
    feed = create_feed(empty_context, receiver.url, ["logins", "alerts"])
    submit_unscored(empty_context, 3, source="later é")

    deliver(empty_context, feed)

    payloads = receiver.verify_requests(feed.secret)
    assert [each["type"] for each in payloads] == ["login.unscored"] * 3 + ["case.opened"]
    assert [each["data"] for each in payloads] == list_events(empty_context)[4:]
    assert receiver.ids == [each["data"]["metadata"]["uid"] for each in payloads]


def test_replace_feed_secret_invalidates_old_secret(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)

    secret = feeds.replace_feed_secret(empty_context, CLI_ACTOR, feed.id)
    feeds.send_test_event(empty_context, CLI_ACTOR, feed.id)

    assert [each["type"] for each in receiver.verify_requests(secret)] == ["feed.test"]
    with pytest.raises(WebhookVerificationError, match="No matching signature"):
        receiver.verify_requests(feed.secret)


def test_delivery_retries_rejected_event_before_later_ones(empty_context, receiver):
    sent = submit_unscored(empty_context, 3)
    feed = create_feed(empty_context, receiver.url, from_start=True)
    receiver.headers = {"retry-after": "200"}
    receiver.before_response = lambda: setattr(
        receiver, "status", 503 if len(receiver.requests) == 2 else 200
    )
    worker = delivery.DeliveryWorker(empty_context, feed.id)
    for _ in range(4):
        worker.deliver_batch()
    view = get_feed(empty_context, feed)
    assert (view.state, view.backlog, len(receiver.requests)) == ("failing", 2, 2)
    assert "503 Service Unavailable" in view.last_error
    assert (view.retry_at - get_utc_now()).total_seconds() > 100

    feeds.resume_feed(empty_context, CLI_ACTOR, feed.id)
    while get_feed(empty_context, feed).backlog:
        worker.deliver_batch()
    worker.close()
    assert get_attempt_seqs(receiver.payloads) == [sent[0], sent[1], sent[1], sent[2]]
    assert receiver.ids[1] == receiver.ids[2]
    assert (get_feed(empty_context, feed).state, get_feed(empty_context, feed).delivered) == (
        "working",
        3,
    )


def test_compute_retry_delay_doubles_up_to_limit():
    delays_s = [delivery.compute_retry_delay_s(count) for count in (1, 2, 3, 9, 10, 10**6)]
    assert delays_s == [1, 2, 4, 256, 300, 300]


def test_compute_retry_delay_caps_retry_after():
    assert delivery.compute_retry_delay_s(1, retry_after_s=float("inf")) == 300


def test_send_test_event_times_out(empty_context, receiver, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_S", 0.2)
    with pytest.raises(DeliveryError, match="no answer"):
        feeds.send_test_event(
            empty_context,
            CLI_ACTOR,
            create_feed(empty_context, receiver.suspend_responses().url).id,
        )


@pytest.fixture
def proxy(create_receiver, monkeypatch):
    """A receiver that the environment names as the proxy for every scheme."""
    proxy = create_receiver().listen()
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, proxy.origin)
    monkeypatch.setenv("no_proxy", "")
    return proxy


def test_webhook_does_not_follow_redirect(empty_context, receiver, create_receiver):
    target = create_receiver().listen()
    receiver.status, receiver.headers = 307, {"location": target.url}
    feed = create_feed(empty_context, receiver.url)
    with pytest.raises(DeliveryError, match="Redirects are not followed"):
        feeds.send_test_event(empty_context, CLI_ACTOR, feed.id)
    assert (len(receiver.requests), len(target.requests)) == (1, 0)


def test_webhook_ignores_proxy_by_default(empty_context, receiver, proxy):
    feeds.send_test_event(empty_context, CLI_ACTOR, create_feed(empty_context, receiver.url).id)
    assert (len(receiver.requests), len(proxy.requests)) == (1, 0)


def test_webhook_uses_proxy_when_enabled(empty_context, receiver, proxy):
    proxy.status = 403
    feed = create_feed(empty_context, receiver.url.replace("http", "https"), use_proxy=True)
    with pytest.raises(DeliveryError, match="proxy refused"):
        feeds.send_test_event(empty_context, CLI_ACTOR, feed.id)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://siem.invalid/hook", "must be https"),
        ("http://127.0.0.1.invalid/", "must be https"),
        ("https://name:word@siem.invalid/", "name and password"),
        *[
            (bad, "looks like")
            for bad in ("", "ftp://a.invalid", "https://", "https://a..invalid", "https://[x")
        ],
        ("https://a.invalid:99999", "looks like"),
        ("https://a.invalid:0", "looks like"),
        ("https://a.invalid/\r\nx: y", "looks like"),
    ],
)
def test_validate_url_names_cause_of_rejection(address, message):
    with pytest.raises(InvalidInputError, match=message):
        http.validate_url(address)


def test_delivery_omits_user_erased_within_batch(context, receiver):
    retained, erased = (typist.name for typist in ENROLLED[:2])
    feed = create_feed(context, receiver.url)
    first = submit_unscored(context, user=retained)
    submit_unscored(context, 2, user=erased)
    last = submit_unscored(context, user=retained)
    receiver.before_response = lambda: (
        len(receiver.ids) == 1 and erase_user(context, CLI_ACTOR, erased)
    )
    deliver(context, feed)
    assert get_attempt_seqs(receiver.payloads) == first + last


def test_pause_feed_keeps_backlog(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    feeds.pause_feed(empty_context, CLI_ACTOR, feed.id)
    submit_unscored(empty_context, 2)

    deliver(empty_context, feed)

    view = get_feed(empty_context, feed)
    assert (view.state, view.backlog, receiver.requests) == ("paused", 2, [])


def test_resume_feed_skips_backlog(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    feeds.pause_feed(empty_context, CLI_ACTOR, feed.id)
    submit_unscored(empty_context, 2)

    feeds.resume_feed(empty_context, CLI_ACTOR, feed.id, skip_backlog=True)
    expected_seqs = submit_unscored(empty_context)
    deliver(empty_context, feed)

    assert get_attempt_seqs(receiver.payloads) == expected_seqs


def test_remove_feed_stops_delivery_within_batch(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    first_seq, *_ = submit_unscored(empty_context, 3)
    receiver.before_response = lambda: feeds.remove_feed(empty_context, CLI_ACTOR, feed.id)

    with closing(delivery.DeliveryWorker(empty_context, feed.id)) as worker:
        worker.deliver_batch()

    assert get_attempt_seqs(receiver.payloads) == [first_seq]
    assert feeds.list_feeds(empty_context, CLI_ACTOR) == []


def test_feed_operations_are_audited_without_secrets(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    feeds.pause_feed(empty_context, CLI_ACTOR, feed.id)
    submit_unscored(empty_context, 2)
    feeds.resume_feed(empty_context, CLI_ACTOR, feed.id, skip_backlog=True)
    feeds.remove_feed(empty_context, CLI_ACTOR, feed.id)

    entries = search_trail(empty_context, CLI_ACTOR, about=feed.id)

    details = [entry.details for entry in reversed(entries)]
    actions = [each["action"].removeprefix("feed ") for each in details]
    assert actions == ["added", "paused", "resumed", "removed"]
    assert (details[0]["label"], details[2]["events_skipped"]) == (receiver.origin, 2)
    assert feed.secret.removeprefix("whsec_") not in json.dumps(details)
    assert "path-secret" not in json.dumps(details)
    assert verify_trail(empty_context, CLI_ACTOR).intact


def test_add_feed_rejects_duplicate_address(empty_context, receiver):
    create_feed(empty_context, receiver.url)
    with pytest.raises(ConflictError, match="already goes there"):
        create_feed(empty_context, receiver.url)


def test_add_feed_rejects_plain_http_through_proxy(empty_context, receiver):
    with pytest.raises(InvalidInputError, match="no proxy"):
        create_feed(empty_context, receiver.url, use_proxy=True)


def test_add_feed_rejects_empty_topics(empty_context, receiver):
    with pytest.raises(InvalidInputError, match="one or more"):
        create_feed(empty_context, receiver.url, [])


def test_remove_feed_rejects_unknown_id(empty_context, receiver):
    create_feed(empty_context, receiver.url)
    with pytest.raises(NotFoundError, match="No feed has that id"):
        feeds.remove_feed(empty_context, CLI_ACTOR, "' OR 1=1 --")


def test_remove_feed_rejects_analyst(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    with pytest.raises(ForbiddenError, match="analyst"):
        feeds.remove_feed(empty_context, Actor("someone", Role.ANALYST), feed.id)


@pytest.fixture
def certificate(tmp_path):
    return create_certificate(tmp_path)


@pytest.fixture
def tls_receiver(create_receiver, certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    return create_receiver().use_tls(context).listen()


def test_feed_ca_is_trusted_by_that_feed_only(empty_context, tls_receiver, certificate):
    with_ca = create_feed(
        empty_context, tls_receiver.url, ca_pem="# Société\n" + certificate[0].read_text()
    )
    without_ca = create_feed(empty_context, f"{tls_receiver.url}/other")

    feeds.send_test_event(empty_context, CLI_ACTOR, with_ca.id)
    with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED"):
        feeds.send_test_event(empty_context, CLI_ACTOR, without_ca.id)

    assert len(tls_receiver.requests) == 1


def test_update_feed_ca_applies_to_running_delivery(empty_context, tls_receiver, certificate):
    feed = create_feed(empty_context, tls_receiver.url)
    sent = submit_unscored(empty_context)
    with closing(delivery.DeliveryWorker(empty_context, feed.id)) as worker:
        worker.deliver_batch()
        assert get_feed(empty_context, feed).state == "failing"

        feeds.update_feed(empty_context, CLI_ACTOR, feed.id, ca_pem=certificate[0].read_text())
        worker.deliver_batch()

    assert get_attempt_seqs(tls_receiver.payloads) == sent


def test_ssl_cert_file_adds_to_public_roots(certificate, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    public_count = http.create_tls_context(None).cert_store_stats()["x509"]

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))

    assert http.create_tls_context(None).cert_store_stats()["x509"] == public_count + 1 > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ca_pem": "é"}, "no valid certificate"),
        ({"ca_pem": "-----BEGIN PRIVATE KEY-----"}, "private key"),
        ({"ca_pem": "x" * 50_001}, "longer than"),
        ({"label": "two\nlines"}, "printable"),
    ],
)
def test_add_feed_rejects_invalid_option(empty_context, tls_receiver, options, message):
    with pytest.raises(InvalidInputError, match=message):
        create_feed(empty_context, tls_receiver.url, **options)


def test_status_410_pauses_feed_and_keeps_backlog(empty_context, receiver):
    feed, receiver.status = create_feed(empty_context, receiver.url), 410
    submit_unscored(empty_context)

    deliver(empty_context, feed)

    view = get_feed(empty_context, feed)
    assert (view.paused, view.backlog) == (delivery.PAUSED_BY_RECEIVER, 1)
    assert len(receiver.requests) == 1
    assert list_events(empty_context, "changes")[-1]["message"] == "Settings: feed paused."


def test_retry_after_date_delays_retry(empty_context, receiver):
    feed, retry_at = (
        create_feed(empty_context, receiver.url),
        get_utc_now() + timedelta(seconds=200),
    )
    receiver.status, receiver.headers = 503, {"retry-after": format_datetime(retry_at, usegmt=True)}
    submit_unscored(empty_context)

    deliver(empty_context, feed)

    assert abs(get_feed(empty_context, feed).retry_at - retry_at) < timedelta(seconds=30)


@pytest.mark.parametrize("header", ["", "soon", "-5", "Sun Nov  6 08:49:37 1994"])
def test_parse_retry_after_returns_zero_for_invalid_or_past_value(header):
    assert http.parse_retry_after(header) == 0


def test_feed_state_follows_last_test_event(empty_context, receiver):
    feed, receiver.status = create_feed(empty_context, receiver.url), 500
    with pytest.raises(DeliveryError, match="500"):
        feeds.send_test_event(empty_context, CLI_ACTOR, feed.id)
    assert get_feed(empty_context, feed).state == "failing"

    receiver.status = 204
    feeds.send_test_event(empty_context, CLI_ACTOR, feed.id)

    assert get_feed(empty_context, feed).state == "working"


def test_erasure_preview_lists_name_in_feed_label(context, receiver):
    name = ENROLLED[0].name
    feed = create_feed(context, receiver.url, label=f"Ask {name}")

    mentions = preview_erasure(context, CLI_ACTOR, name).mentions

    assert f"label of feed {feed.id}" in [mention.location for mention in mentions]
