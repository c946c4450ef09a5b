"""Timeouts and a limit for client connections, so that idle or slow ones cannot block logins.

Uvicorn times only the pause between requests, and at its own limit rejects the new connection,
which favours the client that holds the old ones.
"""

import asyncio
import logging
import math
import ssl
import sys
import time
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

if sys.platform != "win32":
    import resource

# For the TLS handshake, for the headers, and for a pause in the body.
REQUEST_TIMEOUT_S = 15.0
MIN_BODY_BYTES_PER_S = 1024
MAX_CONNECTIONS = 4096
WARNING_INTERVAL_S = 60.0

logger = logging.getLogger(__name__)


def reserve_file_descriptors() -> int:
    """Raise the process's descriptor limit if possible, and return the connection limit.

    Half of the descriptors are left for the database, feeds, workers and WebSockets.
    """
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    required = 2 * MAX_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < required:
        soft = required if hard == resource.RLIM_INFINITY else min(required, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return soft // 2
    return MAX_CONNECTIONS


class ConnectionLimiter:
    """Keeps at most `max_connections` open, by closing the least recently used one that waits."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._connections: OrderedDict[GuardedHttpProtocol, None] = OrderedDict()
        self._warned_at: dict[str, float] = {}

    def add(self, connection: GuardedHttpProtocol) -> None:
        """Count `connection`. If all others are being answered, it is itself the one closed."""
        self._connections[connection] = None
        if len(self._connections) > self._max_connections:
            evicted = next(each for each in self._connections if each.is_waiting_for_client)
            evicted.abort(f"the limit of {self._max_connections} connections was reached")

    def mark_used(self, connection: GuardedHttpProtocol) -> None:
        """Make `connection` the last to be evicted."""
        if connection in self._connections:
            self._connections.move_to_end(connection)

    def remove(self, connection: GuardedHttpProtocol) -> None:
        """Stop counting `connection`."""
        self._connections.pop(connection, None)

    def log_closure(self, reason: str) -> None:
        """Log `reason` at most once in `WARNING_INTERVAL_S`."""
        if time.monotonic() - self._warned_at.get(reason, -math.inf) >= WARNING_INTERVAL_S:
            self._warned_at[reason] = time.monotonic()
            logger.warning("Closed a client connection: %s.", reason)


class GuardedHttpProtocol(HttpToolsProtocol):
    """Uvicorn's HTTP protocol, with a deadline for each request and a shared `limiter`.

    It starts TLS itself, because the event loop would hide a connection until its handshake ended.
    """

    def __init__(
        self, limiter: ConnectionLimiter, tls_context: ssl.SSLContext | None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._limiter = limiter
        self._tls_context = tls_context
        self._socket_transport: asyncio.Transport
        self._handshake: asyncio.Task[None] | None = None
        self._early_data = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0

    @property
    def is_waiting_for_client(self) -> bool:
        """False while the server owes the client a response."""
        if self.cycle is None or self.cycle.response_complete:
            return True
        return self.cycle.more_body or self.flow.write_paused

    def abort(self, reason: str) -> None:
        """Close the socket at once, and log `reason`."""
        self._limiter.log_closure(reason)
        self._release()
        self._socket_transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket_transport = transport
        if self._tls_context:
            # Eager, so that the TLS layer is installed before the first byte is read.
            handshake = self._start_tls(self._tls_context)
            self._handshake = asyncio.Task(handshake, loop=self.loop, eager_start=True)
        else:
            super().connection_made(transport)
        self._start_timer()
        self._limiter.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._release()
        if self._handshake:
            self._handshake.cancel()
        else:
            super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._handshake:
            self._early_data += data
            return
        # Also for data that begins no request, such as a blank line: it ends the keep-alive timer.
        self._start_timer()
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._start_timer()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        extended = self._deadline + len(body) / MIN_BODY_BYTES_PER_S
        self._deadline = min(extended, self.loop.time() + REQUEST_TIMEOUT_S)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._limiter.mark_used(self)
        # After an early response, such as a 401, Uvicorn does not restart its keep-alive timer.
        if self.cycle and self.cycle.response_complete:
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
        self._stop_timer()
        super().on_message_complete()

    def handle_websocket_upgrade(self) -> None:
        # The gateway closes a WebSocket that is not signed in, and Uvicorn pings the rest.
        self._release()
        self._unset_keepalive_if_required()
        super().handle_websocket_upgrade()

    async def _start_tls(self, context: ssl.SSLContext) -> None:
        transport = None
        if not self._socket_transport.is_closing():
            with suppress(OSError):
                transport = await self.loop.start_tls(
                    self._socket_transport, self, context, server_side=True
                )
        if transport is None:
            self._release()
            self._socket_transport.abort()
            return
        self._handshake = None
        super().connection_made(transport)
        if self._early_data:
            self.data_received(bytes(self._early_data))
            self._early_data.clear()

    def _start_timer(self) -> None:
        if self._timer is None:
            self._deadline = self.loop.time() + REQUEST_TIMEOUT_S
            self._timer = self.loop.call_later(REQUEST_TIMEOUT_S, self._check_deadline)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check_deadline(self) -> None:
        remaining_s = self._deadline - self.loop.time()
        if not self.is_waiting_for_client or (self.flow and self.flow.read_paused):
            # The server is the cause of the delay.
            remaining_s = REQUEST_TIMEOUT_S
            self._deadline = self.loop.time() + remaining_s
        if remaining_s > 0:
            self._timer = self.loop.call_later(remaining_s, self._check_deadline)
        elif self.transport and not self.scope:
            # Browsers open spare connections and leave them unused, which is not worth a warning.
            self._release()
            self._socket_transport.abort()
        else:
            self.abort(f"its request was not complete within the {REQUEST_TIMEOUT_S:g} s timeout")

    def _release(self) -> None:
        self._stop_timer()
        self._limiter.remove(self)
