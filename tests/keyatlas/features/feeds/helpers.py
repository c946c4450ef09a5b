"""Shared steps of the feed tests."""

import json
import uuid
from contextlib import closing

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.feeds.delivery import DeliveryWorker
from keyatlas.features.feeds.service.feeds import add_feed, list_feeds, read_events
from keyatlas.features.feeds.sinks.base import SinkKind
from tests.support.logins import send_login_body


def build_pasted_body(user="nobody", **fields):
    return {"id": uuid.uuid4().hex, "user": user, "problem": "pasted", **fields}


def submit_unscored(context, count=1, **fields):
    """Submit `count` unscored attempts, and return their seqs."""
    return [send_login_body(context, build_pasted_body(**fields)).seq for _ in range(count)]


def create_feed(context, address, topics=("logins",), **options):
    kind = SinkKind.WEBHOOK if isinstance(address, str) else SinkKind.FILE
    return add_feed(context, CLI_ACTOR, kind, str(address), topics, **options)


def get_feed(context, feed):
    return next(each for each in list_feeds(context, CLI_ACTOR) if each.id == feed.id)


def deliver(context, feed):
    """Run a new worker until the backlog is empty, or the feed fails or is paused."""
    with closing(DeliveryWorker(context, feed.id)) as worker:
        while worker.deliver_batch() is not None:
            view = get_feed(context, feed)
            if view.state == "failing" or not view.backlog:
                return


def list_events(context, *topics):
    return read_events(
        context, CLI_ACTOR, "start", topics or ("logins", "alerts", "heads"), 1000
    ).items


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def get_attempt_seqs(events):
    return [each.get("data", each)["unmapped"]["attempt"] for each in events]


def get_event_uids(events):
    return [each["metadata"]["uid"] for each in events]
