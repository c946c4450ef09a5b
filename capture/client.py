"""The client for a site's server, installed as `keyatlas_agent.client`. See docs/client.md."""

import hashlib
import hmac
import itertools
import json
import logging
import math
import time
from dataclasses import dataclass
from typing import Literal, Self, get_args

from .agent.connection import ApiConnection, JsonObject
from .agent.errors import AgentError, RequestRejectedError, ServerUnavailableError
from .backoff import compute_backoff_s

__all__ = [
    "Action",
    "AgentError",
    "Client",
    "Confirmation",
    "Decision",
    "FixedPassword",
    "Notice",
    "RequestRejectedError",
    "ServerUnavailableError",
]

Action = Literal["allow", "step_up", "deny"]

MAX_RECORDING_LENGTH = 32_768
_MAX_REQUEST_COUNT = 3
_MIN_BACKOFF_S = 0.05
# The only fields accepted from the browser, which must not choose the user or the session.
_BROWSER_FIELDS = ("keys", "problem", "without_return", "device")
_MISSING_TIMINGS = {"problem": "missing"}

logger = logging.getLogger("keyatlas_agent.client")


@dataclass(frozen=True)
class Decision:
    """The result of `Client.check_login`. `verdict` is None if the server gave no answer."""

    attempt_id: str
    action: Action
    verdict: Literal["accepted", "uncertain", "flagged", "unscored"] | None
    reasons: tuple[str, ...]

    @property
    def needs_consent(self) -> bool:
        """Whether the user has not yet answered the consent notice."""
        return "unknown_user" in self.reasons or "no_consent" in self.reasons


@dataclass(frozen=True)
class Confirmation:
    """The effect of a confirmation, and how many more are needed before the user is scored."""

    effect: Literal["enrolled", "adapted", "none"]
    remaining_count: int


@dataclass(frozen=True)
class Notice:
    """The consent notice, as plain text."""

    version: str
    paragraphs: tuple[str, ...]


@dataclass(frozen=True)
class FixedPassword:
    """The values of the recorder's `data-keyatlas-password` and `-closing-return` attributes."""

    text: str
    closing_return: bool


class Client:
    """A thread-safe client for the keyatlas server at `url`. Create one per process.

    `application` selects the server's policy. Each request is idempotent, and is retried with
    backoff within `timeout_s`. `check_login` then returns `outage_action`. The other methods raise
    `ServerUnavailableError`, or `RequestRejectedError` if a retry would fail too.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        application: str,
        timeout_s: float = 2.0,
        outage_action: Action = "step_up",
    ) -> None:
        if outage_action not in get_args(Action):
            raise ValueError(f"outage_action={outage_action!r} is not in {get_args(Action)}.")
        if not 0 < timeout_s < math.inf:
            raise ValueError(f"timeout_s={timeout_s!r} must be positive and finite.")
        self._connection = ApiConnection(url, token)
        self._application = application
        self._timeout_s = timeout_s
        self._outage_action = outage_action

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pooled connections."""
        self._connection.close()

    @property
    def recorder_url(self) -> str:
        """The URL of the script that the login page must load."""
        return f"{self._connection.address}/recorder.js"

    def check_login(
        self,
        user: str,
        recording: str,
        *,
        session: str,
        source: str | None = None,
        credential_id: str | None = None,
    ) -> Decision:
        """Submit a login whose password the site has verified, and return the decision.

        `recording` is the recorder's hidden field, unparsed. If it is empty or invalid, the
        attempt is reported as `missing`. `session` is a random value that the site generates for
        each login, and only its hash is sent. `source` is the user's address. `credential_id`
        marks the keys as the user's own password, and must change when that password does.
        """
        if not session:
            raise ValueError("session must not be empty: generate a random value for each login.")
        deadline = time.monotonic() + self._timeout_s
        # A form that is posted twice is one attempt. In another session it is a replay.
        content = json.dumps([user, recording, source, credential_id]).encode()
        attempt_id = hmac.new(session.encode(), content, "sha256").hexdigest()[:32]
        attempt: JsonObject = {
            "id": attempt_id,
            "user": user,
            "session": hashlib.sha256(session.encode()).hexdigest()[:32],
            "recorder": "browser",
            "application": self._application,
        }
        if credential_id is not None:
            attempt["credential_id"] = credential_id
        try:
            payload = self._submit_attempt(
                attempt, _parse_recording(recording) | {"source": source}, deadline
            )
        except AgentError as error:
            logger.error("No verdict, so the action is %s: %s", self._outage_action, error)
            return Decision(attempt_id, self._outage_action, None, ())
        return Decision(
            attempt_id, payload["action"], payload["verdict"], tuple(payload["reasons"])
        )

    def confirm_attempt(self, attempt_id: str) -> Confirmation | None:
        """Report that the login `attempt_id` passed another factor, so its profile learns from it.

        Return None if the server has no such attempt, or cannot learn from it, as from a paste.
        """
        try:
            payload = self._send_with_retries(
                "POST",
                "confirmations",
                {"attempt_id": attempt_id},
                ("effect", "remaining"),
                allow_not_found=True,
            )
        except RequestRejectedError as error:
            if error.status in (404, 409):
                return None
            raise
        return Confirmation(payload["effect"], payload["remaining"])

    def fetch_password(self) -> FixedPassword:
        """Return the fixed password."""
        payload = self._send_with_retries("GET", "password", None, ("text", "closing_return"))
        return FixedPassword(payload["text"], payload["closing_return"])

    def fetch_notice(self) -> Notice:
        """Return the notice to show before `record_consent`."""
        payload = self._send_with_retries("GET", "notice", None, ("version", "paragraphs"))
        return Notice(payload["version"], tuple(payload["paragraphs"]))

    def record_consent(self, user: str, *, given: bool, notice_version: str) -> None:
        """Record the answer of an authenticated `user` to the notice `notice_version`."""
        body = {"user": user, "given": given, "notice_version": notice_version}
        self._send_with_retries("POST", "consents", body, ("consent",))

    def _submit_attempt(
        self, attempt: JsonObject, untrusted_fields: JsonObject, deadline: float
    ) -> JsonObject:
        """Post `attempt`, and repost it as `missing` if the server rejects `untrusted_fields`.

        Otherwise a browser could obtain `outage_action` by sending invalid values.
        """
        expected_fields = ("action", "verdict", "reasons")
        try:
            body = attempt | untrusted_fields
            return self._send_with_retries("POST", "attempts", body, expected_fields, deadline)
        except RequestRejectedError as error:
            if error.status not in (400, 413, 422):
                raise
        body = attempt | _MISSING_TIMINGS
        return self._send_with_retries("POST", "attempts", body, expected_fields, deadline)

    def _send_with_retries(
        self,
        method: str,
        path: str,
        body: JsonObject | None,
        expected_fields: tuple[str, ...],
        deadline: float | None = None,
        *,
        allow_not_found: bool = False,
    ) -> JsonObject:
        deadline = deadline or time.monotonic() + self._timeout_s
        request_counts = itertools.count(1)
        while True:
            timeout_s = max(deadline - time.monotonic(), _MIN_BACKOFF_S)
            try:
                return self._connection.send_request(
                    method, path, body, expected_fields, timeout_s, allow_not_found=allow_not_found
                )
            except ServerUnavailableError:
                request_count = next(request_counts)
                backoff_s = compute_backoff_s(request_count, _MIN_BACKOFF_S, self._timeout_s)
                if request_count == _MAX_REQUEST_COUNT or time.monotonic() + backoff_s >= deadline:
                    raise
            time.sleep(backoff_s)


def _parse_recording(recording: str) -> JsonObject:
    """Return the `_BROWSER_FIELDS` of `recording`, or the problem `missing` if it is invalid."""
    if len(recording) > MAX_RECORDING_LENGTH:
        return _MISSING_TIMINGS
    try:
        payload = json.loads(recording)
        timings = {name: payload[name] for name in _BROWSER_FIELDS if name in payload}
        json.dumps(timings, allow_nan=False, ensure_ascii=False).encode()  # is serialisable
    except ValueError, TypeError, RecursionError:
        return _MISSING_TIMINGS
    return timings if timings.keys() & {"keys", "problem"} else _MISSING_TIMINGS
