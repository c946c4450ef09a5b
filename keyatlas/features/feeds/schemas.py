"""The requests and results of the feed operations. Their fields are the API's JSON fields."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from keyatlas.features.feeds.positions import Topic
from keyatlas.features.feeds.sinks.base import SinkKind

SeverityName = Literal["informational", "low", "medium", "high"]


class NewFeed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: SinkKind
    address: Annotated[str, Field(max_length=2000, description="A URL, or a path on the server")]
    topics: list[Topic] | None = None
    from_start: Annotated[StrictBool, Field(description="Also send what is stored")] = False
    use_proxy: Annotated[StrictBool, Field(description="Obey the server's HTTPS_PROXY")] = False
    label: Annotated[str | None, Field(description="A name to show in lists")] = None
    ca_pem: Annotated[
        str | None, Field(description="PEM certificates to trust in place of the public roots")
    ] = None
    min_severity: Annotated[
        SeverityName | None, Field(description="Skip events below this severity")
    ] = None
    headers: Annotated[
        dict[str, str] | None, Field(description="Secret request headers, never shown again")
    ] = None
    token: Annotated[str | None, Field(max_length=200, description="Splunk's HEC token")] = None


@dataclass(frozen=True)
class AddedFeed:
    """A new feed. A webhook's `secret` cannot be read again."""

    id: str
    secret: str | None


@dataclass(frozen=True)
class FeedView:
    """A feed's state. `to` is a file's path, or a webhook's URL without its secret path."""

    id: str
    kind: str
    to: str
    topics: list[str]
    use_proxy: bool
    state: Literal["working", "failing", "paused"]
    paused: str | None
    backlog: int
    delivered: int
    delivered_at: datetime | None
    failures: int
    failed_at: datetime | None
    last_error: str | None
    retry_at: datetime | None
    created_at: datetime
    label: str | None
    has_own_ca: bool
    min_severity: str | None
    header_names: list[str]


@dataclass(frozen=True)
class EventPage:
    """A page of events. `next` is the cursor for the next request, even if `items` is empty."""

    items: list[dict[str, Any]]
    next: str
    more: bool
