"""The API routes for events, feed destinations and metrics."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from keyatlas.core.http.caller import Caller
from keyatlas.features.feeds.ocsf import serialise_json
from keyatlas.features.feeds.positions import START, Topic
from keyatlas.features.feeds.schemas import AddedFeed, EventPage, FeedView, NewFeed
from keyatlas.features.feeds.service import feeds
from keyatlas.features.feeds.service.feeds import MAX_PAGE_SIZE
from keyatlas.features.feeds.service.metrics import read_metrics

router = APIRouter(tags=["feeds"])

Responses = dict[int | str, dict[str, str]]
_CURSOR_CONFLICT: Responses = {409: {"description": "The cursor is from another deployment"}}
_FEED_NOT_FOUND: Responses = {404: {"description": "No feed has this id"}}


class JsonLinesResponse(Response):
    media_type = "application/x-ndjson"


class PrometheusResponse(Response):
    media_type = CONTENT_TYPE_PLAIN_0_0_4


def _read_page(
    caller: Caller,
    cursor: Annotated[str, Query(description="`start`, `now`, or the last answer's")] = START,
    topic: Annotated[list[Topic] | None, Query(description="Default: all")] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 100,
) -> EventPage:
    return caller.run(feeds.read_events, cursor, topic or tuple(Topic), limit)


@router.get("/events", operation_id="get_events_api_v1_events_get", responses=_CURSOR_CONFLICT)
def get_events(page: Annotated[EventPage, Depends(_read_page)]) -> EventPage:
    """OCSF events, oldest first. Keep `next`, and ask again with it for more."""
    return page


@router.get(
    "/events.jsonl",
    operation_id="get_event_lines_api_v1_events_jsonl_get",
    response_class=JsonLinesResponse,
    responses=_CURSOR_CONFLICT,
)
def get_event_lines(page: Annotated[EventPage, Depends(_read_page)]) -> Response:
    """The same as JSON Lines. The header `Next-Cursor` holds the cursor to ask with next."""
    lines = "".join(f"{serialise_json(item)}\n" for item in page.items)
    return JsonLinesResponse(lines, headers={"Next-Cursor": page.next})


@router.get(
    "/metrics", operation_id="get_metrics_api_v1_metrics_get", response_class=PrometheusResponse
)
def get_metrics(caller: Caller) -> Response:
    """For Prometheus. It holds no names, and a `wall` token is enough."""
    return PrometheusResponse(caller.run(read_metrics))


@router.get("/feeds", operation_id="get_feeds_api_v1_feeds_get")
def get_feeds(caller: Caller) -> list[FeedView]:
    """The destinations, each with its backlog and last error."""
    return caller.run(feeds.list_feeds)


@router.post(
    "/feeds",
    operation_id="post_feed_api_v1_feeds_post",
    status_code=201,
    responses={409: {"description": "It exists, or there are too many"}},
)
def post_feed(feed: NewFeed, caller: Caller) -> AddedFeed:
    """Add a destination. A webhook's secret is shown this once."""
    return caller.run(feeds.add_feed, **feed.model_dump())


@router.post(
    "/feeds/{id}/test",
    operation_id="post_test_event_api_v1_feeds__id__test_post",
    status_code=204,
    responses={**_FEED_NOT_FOUND, 502: {"description": "The event was not delivered"}},
)
def post_test_event(id: str, caller: Caller) -> None:
    """Send a test event, and wait until it is delivered."""
    caller.run(feeds.send_test_event, id)


@router.delete(
    "/feeds/{id}",
    operation_id="delete_feed_api_v1_feeds__id__delete",
    status_code=204,
    responses=_FEED_NOT_FOUND,
)
def delete_feed(id: str, caller: Caller) -> None:
    """Stop sending there. A file stays where it is."""
    caller.run(feeds.remove_feed, id)
