"""Decides which events of a batch a destination is sent."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile

from keyatlas.core.clock import get_utc_now
from keyatlas.features.feeds.ocsf import FeedEvent
from keyatlas.features.feeds.sinks.base import SinkKind
from store import feeds
from store.database import Cursor
from store.feeds import Destination
from store.review.cases import ChangeKind

# A message waits this long, so that the first cases of an attack are known to be an incident.
NOTIFICATION_DELAY = timedelta(seconds=15)


def select_events(
    cursor: Cursor, destination: Destination, events: Sequence[FeedEvent]
) -> list[FeedEvent | None]:
    """Return the prefix of `events` that is due, with None in place of each one to be skipped."""
    min_severity = destination.min_severity or 0
    is_notification = destination.kind == SinkKind.NOTIFICATION
    return [
        event
        if event.ocsf["severity_id"] >= min_severity
        and (not is_notification or _should_announce(cursor, event))
        else None
        for event in (takewhile(_is_due, events) if is_notification else events)
    ]


def _is_due(event: FeedEvent) -> bool:
    # An event is in the future only if the clock was set back, which must not hold it.
    return not timedelta(0) <= get_utc_now() - event.at < NOTIFICATION_DELAY


def _should_announce(cursor: Cursor, event: FeedEvent) -> bool:
    """Return whether `event` is news to a person. An incident is announced once, for all cases."""
    if (change := event.case_change) is None:
        return True
    if change.kind == ChangeKind.JOINED_INCIDENT and change.incident:
        return change.seq == feeds.find_first_incident_change(cursor, change.incident.seq)
    return bool(event.ocsf["is_alert"]) and not change.case.incident_seq
