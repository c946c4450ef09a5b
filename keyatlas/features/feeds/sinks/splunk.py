"""The sink for Splunk's HTTP Event Collector."""

from collections.abc import Mapping, Sequence

import httpx

from keyatlas.core.errors import InvalidInputError
from keyatlas.features.feeds.ocsf import FeedEvent, serialise_json
from keyatlas.features.feeds.sinks.http import HttpReceiver

EVENT_PATH = "/services/collector/event"


def complete_url(url: str) -> str:
    """Return `url` with the collector's event path, if it has no path of its own."""
    parsed = httpx.URL(url)
    return url if parsed.path.strip("/") else str(parsed.copy_with(path=EVENT_PATH))


def validate_token(token: str | None) -> str:
    """Return the collector's `token`. Raise `InvalidInputError` if it cannot be sent."""
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInputError("A Splunk feed needs its HEC token, in printable ASCII.")
    return token


class SplunkSink:
    """Posts events in batches, each in the collector's JSON envelope."""

    def __init__(self, receiver: HttpReceiver, token: str) -> None:
        self._receiver = receiver
        self._headers: Mapping[str, str] = {"authorization": f"Splunk {token}"}

    def close(self) -> None:
        self._receiver.close()

    def send_events(self, events: Sequence[FeedEvent]) -> int:
        """Post all `events` in one request, and return their count."""
        envelopes = (
            {
                "time": round(event.at.timestamp(), 3),
                "source": "keyatlas",
                "sourcetype": "keyatlas:ocsf",
                "event": event.ocsf,
            }
            for event in events
        )
        self._receiver.post("\n".join(map(serialise_json, envelopes)).encode(), self._headers)
        return len(events)
