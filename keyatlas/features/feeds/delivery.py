"""Delivers events at least once. Each destination has a thread, so that none blocks another."""

import json
import logging
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile
from pathlib import Path

from capture.backoff import compute_backoff_s
from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.features.feeds.positions import validate_topics
from keyatlas.features.feeds.selection import select_events
from keyatlas.features.feeds.sinks.base import DeliveryError, ReceiverGoneError, Sink, SinkKind
from keyatlas.features.feeds.sinks.file import FileSink
from keyatlas.features.feeds.sinks.http import HttpReceiver
from keyatlas.features.feeds.sinks.notification import NotificationSink
from keyatlas.features.feeds.sinks.splunk import SplunkSink
from keyatlas.features.feeds.sinks.webhook import WebhookSink
from keyatlas.features.feeds.stream import read_event_batch
from keyatlas.features.review.context import ReviewContext
from store import feeds
from store.audit.chain import AuditKind
from store.feeds import Destination
from store.rows import update

POLL_INTERVAL_S = 1.0
BATCH_SIZE = 250
# Progress is saved at least this often, which bounds the duplicates after a crash.
MAX_BATCH_DURATION_S = 1.0
INITIAL_BACKOFF_S = 1.0
MAX_BACKOFF_S = 300.0
INTERNAL_ERROR_DELAY_S = 10.0
PAUSED_BY_RECEIVER = "by the receiver (410 Gone)"

logger = logging.getLogger(__name__)


def create_sink(destination: Destination) -> Sink:
    """Return a sink for `destination`. The caller must close it."""
    if destination.kind == SinkKind.FILE:
        return FileSink(Path(destination.address))
    if destination.kind == SinkKind.NOTIFICATION:
        return NotificationSink(destination.address)
    receiver = HttpReceiver(
        destination.address,
        json.loads(destination.headers_json or "{}"),
        use_proxy=destination.use_proxy,
        ca_pem=destination.ca_pem,
    )
    sink_type = SplunkSink if destination.kind == SinkKind.SPLUNK else WebhookSink
    return sink_type(receiver, destination.secret or "")


def pause_if_gone(
    context: ReviewContext, destination_id: str, failure: DeliveryError | None
) -> None:
    """Pause the destination if `failure` is a 410, as the Standard Webhooks scheme asks."""
    if not isinstance(failure, ReceiverGoneError):
        return
    with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
        destination = feeds.find_destination(unit_of_work.cursor, destination_id)
        if destination and not destination.paused:
            update(unit_of_work.cursor, replace(destination, paused=PAUSED_BY_RECEIVER))
            unit_of_work.add_audit_event(
                AuditKind.SETTINGS, destination_id, action="feed paused", http_status=410
            )


def compute_retry_delay_s(failure_count: int, retry_after_s: float = 0.0) -> float:
    """Return the backoff after `failure_count` consecutive failures, or a longer `Retry-After`."""
    backoff_s = compute_backoff_s(failure_count, INITIAL_BACKOFF_S, MAX_BACKOFF_S)
    return min(max(backoff_s, retry_after_s), MAX_BACKOFF_S)


class DeliveryPool:
    """The delivery threads, by destination id."""

    def __init__(self, context: ReviewContext) -> None:
        self._context = context
        self._threads: dict[str, threading.Thread] = {}

    def start_missing(self) -> None:
        """Start a worker thread for each unpaused destination that has none."""
        with self._context.database.read() as cursor:
            active_ids = [each.id for each in feeds.list_destinations(cursor) if not each.paused]
        self._threads = {key: each for key, each in self._threads.items() if each.is_alive()}
        for destination_id in set(active_ids) - self._threads.keys():
            worker = DeliveryWorker(self._context, destination_id)
            thread = threading.Thread(target=worker.run, name="feed", daemon=True)
            self._threads[destination_id] = thread
            thread.start()


class DeliveryWorker:
    """Delivers to one destination. It caches no events, and sends without a lock or cursor."""

    def __init__(self, context: ReviewContext, destination_id: str) -> None:
        self._context = context
        self._id = destination_id
        self._sink: Sink | None = None
        self._credentials: tuple[str | None, str | None] = (None, None)
        self._has_attempted = False

    def run(self) -> None:
        """Deliver batches until the destination is paused or removed, or the server stops."""
        delay_s: float | None = 0.0
        with closing(self):
            while delay_s is not None and not self._context.closing.wait(delay_s):
                try:
                    delay_s = self.deliver_batch()
                except Exception as error:
                    if not self._context.closing.is_set():
                        logger.error("Feed %s failed, and will be tried again: %s", self._id, error)
                    delay_s = INTERNAL_ERROR_DELAY_S

    def close(self) -> None:
        """Close the sink, if one is open."""
        if self._sink:
            self._sink.close()
        self._sink = None

    def deliver_batch(self) -> float | None:
        """Send one batch. Return the delay in seconds before the next, or None to stop."""
        context, start_cpu_s = self._context, time.thread_time()
        tables = context.config.tables
        with context.database.read() as cursor:
            destination = feeds.find_destination(cursor, self._id)
        if destination is None or destination.paused or context.is_standby:
            return None
        # While progress cannot be saved, the same events would be sent repeatedly.
        if context.database.is_failing or self._is_backing_off(destination):
            return POLL_INTERVAL_S
        self._has_attempted = True
        limit = 1 if destination.failures_in_a_row else BATCH_SIZE
        topics = validate_topics(destination.topics)
        batch = read_event_batch(context, destination.position, topics, limit)
        with context.database.read() as cursor:
            events = select_events(cursor, destination, batch.events)
        index, sent_count, failure, deadline = 0, 0, None, time.monotonic() + MAX_BATCH_DURATION_S
        try:
            # An erasure, a pause or a removal reloads the tables, which invalidates the batch.
            while index < len(events) and context.config.tables is tables:
                selected = list(filter(None, takewhile(bool, events[index:])))
                count = self._get_sink(destination).send_events(selected) if selected else 0
                index, sent_count = index + max(count, 1), sent_count + count
                if time.monotonic() > deadline or context.closing.is_set():
                    break
        except DeliveryError as error:
            failure = error
        if index or failure:
            self._save_progress(destination, str(batch.positions[index]), sent_count, failure)
        pause_if_gone(context, self._id, failure)
        if failure or index == len(events) < limit:
            return POLL_INTERVAL_S
        # Limit a backlog to half of the interpreter's time, which it shares with logins.
        return time.thread_time() - start_cpu_s

    def _is_backing_off(self, destination: Destination) -> bool:
        """A new worker retries at once. A delay over `MAX_BACKOFF_S` means the clock went back."""
        remaining_s = (
            (destination.retry_at - get_utc_now()).total_seconds() if destination.retry_at else 0
        )
        return self._has_attempted and 0 < remaining_s <= MAX_BACKOFF_S

    def _get_sink(self, destination: Destination) -> Sink:
        credentials = (destination.secret, destination.ca_pem)
        if self._sink is None or self._credentials != credentials:
            self.close()
            self._sink, self._credentials = create_sink(destination), credentials
        return self._sink

    def _save_progress(
        self, before: Destination, position: str, sent_count: int, failure: DeliveryError | None
    ) -> None:
        with self._context.database.write() as cursor:
            stored = feeds.find_destination(cursor, self._id)
            # An administrator may have removed it, or skipped its backlog, meanwhile.
            if stored is None or stored.position != before.position:
                return
            stored = replace(stored, position=position)
            stored = _count_delivery(stored, sent_count) if sent_count else stored
            stored = count_failure(stored, failure) if failure else stored
            update(cursor, stored)
        if stored.failures_in_a_row == 1:
            logger.warning("Feed %s is failing, and will be tried again. %s", self._id, failure)


def _count_delivery(destination: Destination, count: int) -> Destination:
    return replace(
        destination,
        delivered=destination.delivered + count,
        delivered_at=get_utc_now(),
        failures_in_a_row=0,
        retry_at=None,
    )


def count_failure(destination: Destination, failure: DeliveryError) -> Destination:
    """Return `destination` with `failure` counted and its next retry scheduled."""
    consecutive_count = destination.failures_in_a_row + 1
    return replace(
        destination,
        failures=destination.failures + 1,
        failures_in_a_row=consecutive_count,
        failed_at=get_utc_now(),
        last_error=str(failure),
        retry_at=get_utc_now()
        + timedelta(seconds=compute_retry_delay_s(consecutive_count, failure.retry_after_s)),
    )
