"""Send heartbeats, so that the server can distinguish an idle agent from a failed one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .client import AgentClient
from .errors import AgentError

HEARTBEAT_INTERVAL_S = 30.0
_MAX_MISSED_HEARTBEATS = 3
_SHUTDOWN_TIMEOUT_S = 1.0


@contextmanager
def send_heartbeats(
    client: AgentClient,
    device: str,
    is_server_unresponsive: Callable[[], bool],
    interval_s: float = HEARTBEAT_INTERVAL_S,
) -> Iterator[None]:
    """Send a heartbeat every `interval_s` in this context, and a shutdown notice on exit.

    The exit does not wait for that notice if `is_server_unresponsive()`.
    """
    stop_event = threading.Event()

    def send_once(next_within_s: float | None) -> None:
        with suppress(AgentError):
            client.send_heartbeat(device, next_within_s)

    def run_heartbeat_loop() -> None:
        while not stop_event.is_set():
            send_once(interval_s * _MAX_MISSED_HEARTBEATS)
            stop_event.wait(interval_s)
        send_once(None)

    thread = threading.Thread(target=run_heartbeat_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(0 if is_server_unresponsive() else _SHUTDOWN_TIMEOUT_S)
