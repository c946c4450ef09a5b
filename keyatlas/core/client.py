"""Access to a data directory: in this process if its lock is free, and otherwise over RPC."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from filelock import BaseFileLock

from keyatlas.core.context import AppContext
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Operation
from keyatlas.core.rpc import RpcClient

LOCK_POLL_INTERVAL_S = 0.1
WAIT_NOTICE_DELAY_S = 2.0

# Opens the application on a data directory whose lock the caller holds.
type ContextOpener = Callable[[DataDirectory], AbstractContextManager[AppContext]]
type Notify = Callable[[str], None]


class Client(Protocol):
    """Runs operations as one actor. The context is the application, which suits any operation."""

    def run[**P, R](
        self, operation: Operation[Any, P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call `operation` with the context, the actor and these arguments."""


@dataclass(frozen=True)
class LocalClient:
    """A `Client` that runs operations in this process."""

    context: AppContext
    actor: Actor

    def run[**P, R](
        self, operation: Operation[Any, P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call `operation` with `context`, `actor` and these arguments."""
        return operation(self.context, self.actor, *args, **kwargs)


@contextmanager
def connect_client(
    data_directory: DataDirectory, open_context: ContextOpener, notify: Notify = print
) -> Iterator[Client]:
    """Yield a client with the command line's role. `notify` reports a wait for another command."""
    holder = _wait_for_lock_or_server(data_directory, notify)
    if isinstance(holder, RpcClient):
        yield holder
        return
    with ExitStack() as stack:
        stack.callback(holder.release)
        yield LocalClient(stack.enter_context(open_context(data_directory)), CLI_ACTOR)


@contextmanager
def lock_data_directory(data_directory: DataDirectory, notify: Notify = print) -> Iterator[None]:
    """Hold the lock, after waiting for any command. Raise `ConflictError` if a server has it."""
    holder = _wait_for_lock_or_server(data_directory, notify)
    if isinstance(holder, RpcClient):
        raise ConflictError(
            f"A keyatlas server is already running on the data directory {data_directory.path}, "
            f"at {holder.url}. Stop it, or choose another directory with --home."
        )
    try:
        yield
    finally:
        holder.release()


def _wait_for_lock_or_server(
    data_directory: DataDirectory, notify: Notify
) -> BaseFileLock | RpcClient:
    notice_at_s: float | None = time.monotonic() + WAIT_NOTICE_DELAY_S
    while (holder := data_directory.try_lock() or RpcClient.discover(data_directory)) is None:
        if notice_at_s is not None and time.monotonic() > notice_at_s:
            notify("Waiting for another keyatlas command to finish with this data directory.")
            notice_at_s = None
        time.sleep(LOCK_POLL_INTERVAL_S)
    return holder
