"""The queue of login requests. Requests that are queued together share one transaction."""

import queue
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from keyatlas.core.errors import UnavailableError
from keyatlas.features.verification.batch import BatchContext, LoginRequest, verify_batch
from keyatlas.features.verification.login_metrics import LoginMetrics
from store.attempts import Login

MAX_BATCH_SIZE = 128
MAX_QUEUE_LENGTH = 1024
POLL_INTERVAL_S = 1.0


class _QueuedRequest(NamedTuple):
    request: LoginRequest
    future: Future[Login]
    queued_at_s: float


class LoginQueue:
    """A bounded queue whose worker thread verifies requests until `closing` is set."""

    def __init__(
        self, context: BatchContext, metrics: LoginMetrics, closing: threading.Event
    ) -> None:
        self._context = context
        self._queue: queue.Queue[_QueuedRequest] = queue.Queue(MAX_QUEUE_LENGTH)
        self._metrics = metrics
        self._closing = closing
        self._metrics.queue_depth.set_function(self._queue.qsize)
        threading.Thread(target=self._run_worker, name="logins", daemon=True).start()

    def submit(self, request: LoginRequest) -> Future[Login]:
        """Enqueue `request`, and return a future that resolves once its login is committed.

        Raise `UnavailableError` if `MAX_QUEUE_LENGTH` requests are already queued.
        """
        future: Future[Login] = Future()
        # Mark it as running, so that a client's disconnection cannot cancel the attempt.
        future.set_running_or_notify_cancel()
        try:
            self._queue.put_nowait(_QueuedRequest(request, future, time.monotonic()))
        except queue.Full:
            self._metrics.not_stored.inc()
            raise UnavailableError(
                "Too many attempts are waiting. Send this one again soon."
            ) from None
        return future

    def _run_worker(self) -> None:
        while not self._closing.is_set():
            batch = []
            with suppress(queue.Empty):
                batch.append(self._queue.get(timeout=POLL_INTERVAL_S))
                while len(batch) < MAX_BATCH_SIZE:
                    batch.append(self._queue.get_nowait())
            if batch:
                self._process_batch(batch)

    def _process_batch(self, batch: list[_QueuedRequest]) -> None:
        outcomes: list[Login | Exception]
        counted_seq = self._context.last_login_seq
        try:
            outcomes = list(verify_batch(self._context, [queued.request for queued in batch]))
        except Exception as error:
            outcomes = [error] * len(batch)
            self._metrics.not_stored.inc(len(batch))
        finished_at_s = time.monotonic()
        for queued, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                queued.future.set_exception(outcome)
                continue
            # An idempotent retry returns the original seq, and is counted once.
            if outcome.decision.seq > counted_seq:
                counted_seq = outcome.decision.seq
                self._metrics.record_decision(outcome.decision, finished_at_s - queued.queued_at_s)
            queued.future.set_result(outcome)
