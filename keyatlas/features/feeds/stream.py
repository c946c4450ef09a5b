"""Logins, alerts, audit heads and changes as one stream, read from the database by cursor."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.core.rpc import RpcClient
from keyatlas.features.feeds.audit_events import build_audit_event
from keyatlas.features.feeds.ocsf import (
    EventOrigin,
    FeedEvent,
    build_case_event,
    build_checkpoint_event,
    build_login_event,
)
from keyatlas.features.feeds.positions import (
    StreamPosition,
    Topic,
    get_audit_filter,
    parse_position,
)
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.service.cases import read_case_changes
from store import feeds
from store.audit.chain import AuditRecord
from store.rows import get_last_seq

_SequencedEvent = tuple[Topic, int, FeedEvent]


@dataclass(frozen=True)
class EventBatch:
    """Events in order. `positions[n]` is the position after the first `n` events."""

    events: list[FeedEvent]
    positions: list[StreamPosition]


def read_event_batch(
    context: ReviewContext, after: str, topics: Sequence[Topic], limit: int
) -> EventBatch:
    """Return up to `limit` events after the cursor `after`: by `seq` in a topic, merged by time."""
    with context.database.read() as cursor:
        positions = [parse_position(cursor, after)]
        audit_end = get_last_seq(cursor, AuditRecord)
    sources = _read_sources(context, positions[0], topics, limit)
    events = []
    for topic, seq, event in islice(heapq.merge(*sources, key=lambda each: each[2].at), limit):
        events.append(event)
        positions.append(positions[-1].advance(topic, seq))
    if (
        _needs_audit_records(topics)
        and len(events) < limit
        and positions[-1].seqs[Topic.CHANGES] < audit_end
    ):
        # Skip the unpublished records, so that later reads do not scan them again.
        positions[-1] = positions[-1].advance(Topic.CHANGES, audit_end)
    return EventBatch(events, positions)


def get_event_origin(context: ReviewContext) -> EventOrigin:
    """Return the base URL for links, and the labels that mark a demo's events."""
    url = context.config.settings.public_url
    url = url or (RpcClient.discover(context.data_directory) or ListenConfig()).url
    demo = context.demo.get_scoreboard()
    return EventOrigin(url, ["demo", *["simulated"] * demo.simulated] if demo else [])


def _needs_audit_records(topics: Sequence[Topic]) -> bool:
    return Topic.ALERTS in topics or Topic.CHANGES in topics


def _read_sources(
    context: ReviewContext, start: StreamPosition, topics: Sequence[Topic], limit: int
) -> list[list[_SequencedEvent]]:
    origin, seqs = get_event_origin(context), start.seqs
    changes, logins, checkpoints, records = [], [], [], []
    # Cases are read first, so that no finding comes before the login that it is about.
    if Topic.ALERTS in topics:
        changes = read_case_changes(context, SERVER_ACTOR, seqs[Topic.ALERTS], limit)
    with context.database.read() as cursor:
        if Topic.LOGINS in topics:
            logins = feeds.list_published_logins_after(cursor, seqs[Topic.LOGINS], limit)
        if Topic.HEADS in topics:
            checkpoints = feeds.list_checkpoints_after(cursor, seqs[Topic.HEADS], limit)
        if _needs_audit_records(topics):
            records = feeds.list_audit_records_after(
                cursor, seqs[Topic.CHANGES], get_audit_filter(topics), limit
            )
    config = context.config
    names = config.names
    return [
        [
            (Topic.LOGINS, row.seq, build_login_event(row, names.get(row.user_id or ""), origin))
            for row in logins
        ],
        [(Topic.ALERTS, change.seq, build_case_event(change, origin)) for change in changes],
        [
            (Topic.HEADS, checkpoint.seq, build_checkpoint_event(checkpoint, origin))
            for checkpoint in checkpoints
        ],
        [(Topic.CHANGES, row.seq, build_audit_event(row, config, origin)) for row in records],
    ]
