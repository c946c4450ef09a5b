"""Upload spooled attempts in typing order, in a background thread that retries with backoff."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Self

from ..assembler import Complete
from ..backoff import compute_backoff_s
from .client import AgentPassword
from .connection import REQUEST_TIMEOUT_S, JsonObject
from .errors import RequestRejectedError, ServerUnavailableError
from .prompt import PrintCallback, PromptEntry
from .storage import Spool, SpooledAttempt

# Including the agent's own processing, the user waits for less than two seconds.
RESPONSE_TIMEOUT_S = 1.6
_MIN_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 15.0
_AUTH_FAILURE_STATUSES = (401, 403)


def build_attempt(entry: PromptEntry, device: str) -> JsonObject:
    """Return the request body for `entry`, with a new idempotency id."""
    outcome = entry.outcome
    payload: JsonObject = (
        {"keys": outcome.keys} if isinstance(outcome, Complete) else {"problem": outcome.problem}
    )
    return {
        "id": str(uuid.uuid4()),
        "device": device,
        "recorder": "agent",
        "typed_at": entry.typed_at.isoformat(timespec="milliseconds"),
        **payload,
    }


class SpoolUploader:
    """Writes each attempt to the spool before sending it, and deletes it once acknowledged.

    After a lost response the attempt is resent with the same id, which the server stores once.
    """

    def __init__(
        self,
        spool: Spool,
        send: Callable[[JsonObject], JsonObject],
        fetch_password: Callable[[], AgentPassword],
        print_message: PrintCallback,
    ) -> None:
        self._spool = spool
        self._send = send
        self._fetch_password = fetch_password
        self._print_message = print_message
        self._queue: deque[tuple[SpooledAttempt, Future[JsonObject]]] = deque(
            (spooled, Future()) for spooled in spool.list_pending()
        )
        self._wake_event = threading.Event()
        self._is_stopped = False
        self.last_error: str | None = None

    def __enter__(self) -> Self:
        if self._queue:
            self._print_message(f"Sending attempts kept from earlier: {len(self._queue)}.")
        threading.Thread(target=self._run_upload_loop, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_stopped = True
        self._wake_event.set()

    @property
    def pending_count(self) -> int:
        return len(self._queue)

    def wait_for_queue(self) -> None:
        """Wait up to `REQUEST_TIMEOUT_S` for the queued attempts to be uploaded."""
        wait([future for _, future in list(self._queue)], REQUEST_TIMEOUT_S)

    def upload_attempt(self, attempt: JsonObject, password: AgentPassword) -> JsonObject | None:
        """Spool `attempt`, and return the server's response, or None after `RESPONSE_TIMEOUT_S`.

        Raise `RequestRejectedError` if the server rejects the attempt or the token.
        """
        deadline = time.monotonic() + RESPONSE_TIMEOUT_S
        future: Future[JsonObject] = Future()
        self._queue.append((self._spool.add(attempt, password), future))
        self._wake_event.set()
        try:
            return future.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            return None

    def _run_upload_loop(self) -> None:
        failure_count = 1
        while not self._is_stopped:
            self._wake_event.clear()
            try:
                self._drain_queue()
            except ServerUnavailableError as error:
                self.last_error = str(error)
            except RequestRejectedError as error:
                # Authentication failed, so the attempts stay spooled for a valid token.
                for _, future in list(self._queue):
                    if not future.done():
                        future.set_exception(error)
            backoff_s = compute_backoff_s(failure_count, _MIN_BACKOFF_S, _MAX_BACKOFF_S)
            was_woken = self._wake_event.wait(backoff_s if self._queue else None)
            failure_count = 1 if was_woken else failure_count + 1

    def _drain_queue(self) -> None:
        if not self._queue:
            return
        # Timings of a previous password would be scored as an impostor's.
        password = self._fetch_password()
        self.last_error = None
        while self._queue and not self._is_stopped:
            spooled, future = self._queue[0]
            try:
                if spooled.password != password:
                    raise RequestRejectedError(
                        409, "The password has changed. Start the agent again."
                    )
                response = self._send(spooled.attempt)
            except RequestRejectedError as error:
                if error.status in _AUTH_FAILURE_STATUSES:
                    raise
                quarantine_path = self._spool.quarantine_file(spooled.path)
                self._print_message(
                    f"An attempt cannot be delivered, and is kept in {quarantine_path}. {error}"
                )
                self._queue.popleft()
                if not future.done():
                    future.set_exception(error)
            else:
                spooled.path.unlink(missing_ok=True)
                self._queue.popleft()
                if not future.done():
                    future.set_result(response)
