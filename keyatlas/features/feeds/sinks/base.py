"""The interface of a sink, and its errors."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol

from keyatlas.core.errors import KeyatlasError
from keyatlas.features.feeds.ocsf import FeedEvent


class SinkKind(StrEnum):
    WEBHOOK = "webhook"
    FILE = "file"
    SPLUNK = "splunk"
    # A message for people, in Slack, Teams or e-mail.
    NOTIFICATION = "notification"


class DeliveryError(KeyatlasError):
    """An event was not delivered. The message never contains text from the receiver."""

    http_status = 502

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class ReceiverGoneError(DeliveryError):
    """The receiver answered 410 Gone, which asks the sender to stop."""


class Sink(Protocol):
    """Sends events to one destination."""

    def send_events(self, events: Sequence[FeedEvent]) -> int:
        """Send a non-empty prefix of `events` and return its length, or raise `DeliveryError`."""

    def close(self) -> None: ...
