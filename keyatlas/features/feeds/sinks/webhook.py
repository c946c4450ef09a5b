"""The sink that sends one signed POST for each event, as Standard Webhooks specifies."""

import base64
import hmac
import secrets
import time
from collections.abc import Sequence
from datetime import UTC

from keyatlas.features.feeds.ocsf import FeedEvent, serialise_json
from keyatlas.features.feeds.sinks.http import HttpReceiver

SECRET_PREFIX = "whsec_"


def generate_secret() -> str:
    """Return a new signing secret of 256 random bits."""
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


class WebhookSink:
    """Signs each event with `secret`, and posts it to `receiver`."""

    def __init__(self, receiver: HttpReceiver, secret: str) -> None:
        self._receiver = receiver
        self._key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))

    def close(self) -> None:
        self._receiver.close()

    def send_events(self, events: Sequence[FeedEvent]) -> int:
        """Post the first of `events`, and return 1."""
        event, sent_at = events[0], str(int(time.time()))
        timestamp = event.at.astimezone(UTC).isoformat()
        payload = {"type": event.type, "timestamp": timestamp, "data": event.ocsf}
        body = serialise_json(payload).encode()
        signature = hmac.digest(self._key, f"{event.id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "webhook-id": event.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        self._receiver.post(body, headers)
        return 1
