"""Load shedding: rejects at once the API requests that the server could only queue."""

import time
from collections import Counter
from collections.abc import Awaitable

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from keyatlas.core.http.server_context import get_server_context

# Reads share 40 threads. Attempts have a queue of their own, with its own limit.
MAX_OTHER_REQUESTS = 256
MAX_OTHER_REQUESTS_PER_CREDENTIAL = 64
# Half of the login queue.
MAX_ATTEMPTS_PER_CREDENTIAL = 512
ATTEMPTS_ROUTE = ("POST", "/api/v1/attempts")
RETRY_AFTER_HEADERS = {"Retry-After": "1"}


class OverloadGuard:
    """ASGI middleware with rate and concurrency limits. It runs on the event loop, unlocked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._in_progress = 0
        self._open_by_credential: Counter[tuple[str, bool]] = Counter()
        self._second = 0
        self._request_counts: dict[str, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        actor = scope.get("actor")
        if actor is None:
            await self._app(scope, receive, send)
        elif rejection := self._check_rate_limit(actor.id):
            await rejection(scope, receive, send)
        else:
            await self._admit(actor.id, scope, receive, send)

    async def _admit(self, actor_id: str, scope: Scope, receive: Receive, send: Send) -> None:
        is_attempt = (scope.get("method"), scope["path"]) == ATTEMPTS_ROUTE
        limit = MAX_ATTEMPTS_PER_CREDENTIAL if is_attempt else MAX_OTHER_REQUESTS_PER_CREDENTIAL
        key = (actor_id, is_attempt)
        if self._open_by_credential[key] >= limit:
            detail = f"This token has {limit} requests in progress. Send again when one has ended."
            await JSONResponse({"detail": detail}, 429, RETRY_AFTER_HEADERS)(scope, receive, send)
            return
        self._open_by_credential[key] += 1
        try:
            await (self._app if is_attempt else self._run_in_shared_slot)(scope, receive, send)
        finally:
            self._open_by_credential[key] -= 1
            if not self._open_by_credential[key]:
                del self._open_by_credential[key]

    async def _run_in_shared_slot(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_progress >= MAX_OTHER_REQUESTS:
            detail = "Too many requests are waiting. Send this one again soon."
            await JSONResponse({"detail": detail}, 503, RETRY_AFTER_HEADERS)(scope, receive, send)
            return

        async def wait_without_slot[Result](transfer: Awaitable[Result]) -> Result:
            # A request that waits for its client uses no thread.
            self._in_progress -= 1
            try:
                return await transfer
            finally:
                self._in_progress += 1

        self._in_progress += 1
        try:
            await self._app(
                scope,
                lambda: wait_without_slot(receive()),
                lambda message: wait_without_slot(send(message)),
            )
        finally:
            self._in_progress -= 1

    def _check_rate_limit(self, actor_id: str) -> JSONResponse | None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._request_counts = second, {}
        request_count = self._request_counts[actor_id] = self._request_counts.get(actor_id, 0) + 1
        limit = get_server_context().context.config.settings.requests_per_second
        if request_count <= limit:
            return None
        detail = f"This token has sent its {limit:,} requests for this second. Send again soon."
        return JSONResponse({"detail": detail}, 429, RETRY_AFTER_HEADERS)
