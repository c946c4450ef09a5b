"""An event loop for Windows that keeps listening after a failed accept.

The default proactor loop closes the listening socket on any accept error, which a client can cause
by resetting its connection (CPython issue 93821). The selector loop is limited to 512 sockets.
"""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any

ACCEPT_RETRY_DELAY_S = 0.01

type Accepted = tuple[socket.socket, Any]


async def accept_with_retry(
    accept: Callable[[socket.socket], Awaitable[Accepted]], listener: socket.socket
) -> Accepted:
    """Return the first connection that `accept` gives. Raise only once `listener` is closed."""
    while True:
        try:
            return await accept(listener)
        except OSError:
            if listener.fileno() == -1:
                raise
            await asyncio.sleep(ACCEPT_RETRY_DELAY_S)


def create_windows_loop() -> asyncio.AbstractEventLoop:
    """Return a proactor loop whose accepts are retried."""
    if sys.platform == "win32":

        class RetryingProactor(asyncio.IocpProactor):
            def accept(self, listener: socket.socket) -> asyncio.Future[Accepted]:
                return asyncio.ensure_future(accept_with_retry(super().accept, listener))

        return asyncio.ProactorEventLoop(RetryingProactor())
    raise NotImplementedError(f"The proactor loop needs Windows, not {sys.platform}.")
