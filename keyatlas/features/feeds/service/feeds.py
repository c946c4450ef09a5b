"""Reads events by cursor, and manages feed destinations."""

import json
import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from keyatlas.core.errors import ConflictError, InvalidInputError, NotFoundError
from keyatlas.core.ledger import append_to_ledger
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.features.feeds.context import FeedsContext
from keyatlas.features.feeds.delivery import count_failure, create_sink, pause_if_gone
from keyatlas.features.feeds.ocsf import Severity, build_test_event
from keyatlas.features.feeds.positions import (
    NOW,
    START,
    Topic,
    count_backlog,
    parse_position,
    validate_topics,
)
from keyatlas.features.feeds.schemas import AddedFeed, EventPage, FeedView
from keyatlas.features.feeds.sinks import file, http, notification, splunk, webhook
from keyatlas.features.feeds.sinks.base import DeliveryError, SinkKind
from keyatlas.features.feeds.stream import get_event_origin, read_event_batch
from store import feeds
from store.audit.chain import AuditKind
from store.database import Cursor
from store.feeds import Destination
from store.rows import insert, update

MAX_FEED_COUNT = 10
MAX_PAGE_SIZE = 1000
MAX_LABEL_LENGTH = 80
PAUSED_BY_ADMINISTRATOR = "by an administrator"
DEFAULT_TOPICS = {
    SinkKind.WEBHOOK: (Topic.ALERTS, Topic.HEADS, Topic.CHANGES),
    SinkKind.FILE: tuple(Topic),
    SinkKind.SPLUNK: tuple(Topic),
    SinkKind.NOTIFICATION: (Topic.ALERTS,),
}


@operation(STAFF)
def read_events(
    context: FeedsContext,
    actor: Actor,
    cursor: str = START,
    topics: Sequence[str] = tuple(Topic),
    limit: int = 100,
) -> EventPage:
    """Return up to `limit` OCSF events of `topics` after `cursor`, oldest first."""
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InvalidInputError(f"The limit must be from 1 to {MAX_PAGE_SIZE} events, not {limit}.")
    batch = read_event_batch(context, cursor, validate_topics(topics), limit + 1)
    items = [event.ocsf for event in batch.events[:limit]]
    return EventPage(items, str(batch.positions[len(items)]), len(batch.events) > limit)


@operation(ADMINS)
def add_feed(
    context: FeedsContext,
    actor: Actor,
    kind: SinkKind,
    address: str,
    topics: Sequence[str] | None = None,
    *,
    from_start: bool = False,
    use_proxy: bool = False,
    label: str | None = None,
    ca_pem: str | None = None,
    min_severity: str | None = None,
    headers: Mapping[str, str] | None = None,
    token: str | None = None,
) -> AddedFeed:
    """Add a destination for new events or, with `from_start`, for all stored events.

    `ca_pem` holds the certificates that an https receiver trusts in place of the public roots.
    `headers` are sent with each request, and `token` is Splunk's.
    """
    label = _validate_label(label)
    topic_names = [
        each.value for each in validate_topics(DEFAULT_TOPICS[kind] if topics is None else topics)
    ]
    severity_id = _parse_severity(min_severity)
    if token and kind != SinkKind.SPLUNK:
        raise InvalidInputError("Only a Splunk feed has a token.")
    secret: str | None
    if kind == SinkKind.WEBHOOK:
        address, secret = http.validate_url(address, use_proxy=use_proxy), webhook.generate_secret()
    elif kind == SinkKind.SPLUNK:
        address = splunk.complete_url(http.validate_url(address, use_proxy=use_proxy))
        secret = splunk.validate_token(token)
    elif use_proxy or headers:
        raise InvalidInputError("Only a webhook or a Splunk feed can use a proxy or headers.")
    elif kind == SinkKind.NOTIFICATION:
        address, secret = address.strip(), None
        notification.get_service_name(address)
    else:
        path = file.validate_path(address, context.data_directory)
        address, secret = str(path), None
    http.validate_headers(headers or {})
    ca_pem = _validate_ca(kind, address, ca_pem)
    with context.database.read() as cursor:
        _require_capacity(cursor, address)
    if kind == SinkKind.FILE:
        # Outside the unit of work, so that a slow disk does not hold the write lock.
        file.create_empty_file(path)
    context.update_cases()
    with context.begin_unit_of_work(actor) as unit_of_work:
        _require_capacity(unit_of_work.cursor, address)
        position = str(parse_position(unit_of_work.cursor, START if from_start else NOW))
        destination = Destination(
            secrets.token_hex(4),
            kind,
            address,
            secret,
            topic_names,
            use_proxy,
            unit_of_work.now,
            position,
            label=label,
            ca_pem=ca_pem,
            min_severity=severity_id,
            headers_json=json.dumps(headers) if headers else None,
        )
        insert(unit_of_work.cursor, [destination])
        details: dict[str, Any] = {
            "topics": topic_names,
            "from_start": from_start,
            "use_proxy": use_proxy,
            "min_severity": min_severity,
        }
        # Stored as `label`, a detail in which erasure can redact a name.
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS,
            destination.id,
            action="feed added",
            label=_get_display_address(destination),
            **details,
        )
    return AddedFeed(destination.id, secret if kind == SinkKind.WEBHOOK else None)


@operation(ADMINS)
def update_feed(
    context: FeedsContext,
    actor: Actor,
    feed_id: str,
    *,
    label: str | None = None,
    ca_pem: str | None = None,
    min_severity: str | None = None,
) -> None:
    """Replace a feed's options. None keeps a value, and an empty string clears it."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        destination = _get_destination(unit_of_work.cursor, feed_id)
        if label is not None:
            destination = replace(destination, label=_validate_label(label))
            unit_of_work.add_audit_event(AuditKind.SETTINGS, feed_id, action="feed label changed")
        if min_severity is not None:
            destination = replace(destination, min_severity=_parse_severity(min_severity))
            unit_of_work.add_audit_event(
                AuditKind.SETTINGS, feed_id, action="feed severity changed", now=min_severity
            )
        if ca_pem is not None:
            ca_pem = _validate_ca(destination.kind, destination.address, ca_pem)
            destination = replace(destination, ca_pem=ca_pem, retry_at=None)
            unit_of_work.add_audit_event(AuditKind.SETTINGS, feed_id, action="feed CA changed")
        update(unit_of_work.cursor, destination)


@operation(ADMINS)
def list_feeds(context: FeedsContext, actor: Actor) -> list[FeedView]:
    """Return every feed with its backlog, oldest first."""
    with context.database.read() as cursor:
        return [_build_view(cursor, each) for each in feeds.list_destinations(cursor)]


@operation(ADMINS)
def send_test_event(context: FeedsContext, actor: Actor, feed_id: str) -> None:
    """Send a test event ahead of any backlog. Raise `DeliveryError` if it is not delivered.

    Success ends the feed's backoff.
    """
    with context.database.read() as cursor:
        destination = _get_destination(cursor, feed_id)
    try:
        with closing(create_sink(destination)) as sink:
            sink.send_events([build_test_event(get_event_origin(context))])
    except DeliveryError as failure:
        with context.database.write() as cursor:
            update(cursor, count_failure(_get_destination(cursor, feed_id), failure))
        pause_if_gone(context, feed_id, failure)
        raise
    with context.database.write() as cursor:
        destination = replace(_get_destination(cursor, feed_id), retry_at=None)
        # With a backlog, the receiver may still reject its first event.
        if not _count_destination_backlog(cursor, destination):
            destination = replace(destination, failures_in_a_row=0)
        update(cursor, destination)


@operation(ADMINS)
def pause_feed(context: FeedsContext, actor: Actor, feed_id: str) -> None:
    """Stop delivery. The backlog remains until its logins expire."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        update(
            unit_of_work.cursor,
            replace(_get_destination(unit_of_work.cursor, feed_id), paused=PAUSED_BY_ADMINISTRATOR),
        )
        unit_of_work.add_audit_event(AuditKind.SETTINGS, feed_id, action="feed paused")


@operation(ADMINS)
def resume_feed(
    context: FeedsContext, actor: Actor, feed_id: str, *, skip_backlog: bool = False
) -> None:
    """End a pause or a backoff. `skip_backlog` discards the undelivered events."""
    context.update_cases()
    with context.begin_unit_of_work(actor) as unit_of_work:
        cursor, skipped_count = unit_of_work.cursor, 0
        resumed = replace(_get_destination(cursor, feed_id), paused=None, retry_at=None)
        if skip_backlog:
            skipped_count = _count_destination_backlog(cursor, resumed)
            resumed = replace(resumed, position=str(parse_position(cursor, NOW)))
        update(cursor, resumed)
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS, feed_id, action="feed resumed", events_skipped=skipped_count
        )


@operation(ADMINS)
def replace_feed_secret(context: FeedsContext, actor: Actor, feed_id: str) -> str:
    """Return a webhook's new secret. Events that the receiver rejects meanwhile are retried."""
    secret = webhook.generate_secret()
    with context.begin_unit_of_work(actor) as unit_of_work:
        destination = _get_destination(unit_of_work.cursor, feed_id)
        if destination.kind != SinkKind.WEBHOOK:
            raise ConflictError("Only a webhook has a signing secret.")
        update(unit_of_work.cursor, replace(destination, secret=secret))
        unit_of_work.add_audit_event(AuditKind.SETTINGS, feed_id, action="feed secret replaced")
    return secret


@operation(ADMINS)
def remove_feed(context: FeedsContext, actor: Actor, feed_id: str) -> None:
    """Delete a feed, but not its file. A restore keeps it removed."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        removed = _get_destination(unit_of_work.cursor, feed_id)
        append_to_ledger(context.data_directory, [feed_id])
        feeds.delete_destination(unit_of_work.cursor, feed_id)
        unsent = _count_destination_backlog(unit_of_work.cursor, removed)
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS,
            feed_id,
            action="feed removed",
            label=_get_display_address(removed),
            unsent=unsent,
        )


def _validate_label(label: str | None) -> str | None:
    label = (label or "").strip()
    if len(label) > MAX_LABEL_LENGTH or not label.isprintable():
        raise InvalidInputError(
            f"The label must be at most {MAX_LABEL_LENGTH} printable characters."
        )
    return label or None


def _parse_severity(name: str | None) -> int | None:
    if name and name.upper() not in Severity.__members__:
        raise InvalidInputError(f"The severity {name!r} is not informational, low, medium or high.")
    return Severity[name.upper()].value if name else None


def _validate_ca(kind: str, address: str, ca_pem: str | None) -> str | None:
    if not ca_pem:
        return None
    if kind == SinkKind.NOTIFICATION or not address.startswith("https://"):
        raise InvalidInputError("Only an https webhook can have a CA file.")
    http.validate_ca_pem(ca_pem)
    return ca_pem


def _require_capacity(cursor: Cursor, address: str) -> None:
    destinations = feeds.list_destinations(cursor)
    if duplicate := next((each for each in destinations if each.address == address), None):
        raise ConflictError(f"Feed {duplicate.id} already goes there.")
    if len(destinations) >= MAX_FEED_COUNT:
        raise ConflictError(f"There can be {MAX_FEED_COUNT} feeds at most. Remove one first.")


def _get_destination(cursor: Cursor, feed_id: str) -> Destination:
    if feed_id.isascii() and (destination := feeds.find_destination(cursor, feed_id)):
        return destination
    raise NotFoundError("No feed has that id. `keyatlas feed list` shows them.")


def _get_display_address(destination: Destination) -> str:
    if destination.kind == SinkKind.NOTIFICATION:
        return notification.get_service_name(destination.address)
    is_file = destination.kind == SinkKind.FILE
    return destination.address if is_file else http.get_url_origin(destination.address)


def _count_destination_backlog(cursor: Cursor, destination: Destination) -> int:
    position = parse_position(cursor, destination.position)
    return count_backlog(cursor, position, validate_topics(destination.topics))


def _build_view(cursor: Cursor, destination: Destination) -> FeedView:
    backlog = _count_destination_backlog(cursor, destination)
    failing = destination.failures_in_a_row > 0
    return FeedView(
        id=destination.id,
        kind=destination.kind,
        to=_get_display_address(destination),
        topics=destination.topics,
        use_proxy=destination.use_proxy,
        state="paused" if destination.paused else "failing" if failing else "working",
        paused=destination.paused,
        backlog=backlog,
        delivered=destination.delivered,
        delivered_at=destination.delivered_at,
        failures=destination.failures,
        failed_at=destination.failed_at,
        last_error=destination.last_error,
        retry_at=destination.retry_at,
        created_at=destination.created_at,
        label=destination.label,
        has_own_ca=destination.ca_pem is not None,
        min_severity=Severity(level).name.lower() if (level := destination.min_severity) else None,
        header_names=list(json.loads(destination.headers_json or "{}")),
    )
