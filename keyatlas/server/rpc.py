"""Runs the operations that commands send with `keyatlas.core.rpc.RpcClient`."""

import json
import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener, answer_challenge, deliver_challenge
from typing import Any

from keyatlas.core.context import AppContext
from keyatlas.core.errors import KeyatlasError
from keyatlas.core.jobs.protocol import ERROR, Message, create_remote_callback, execute_call
from keyatlas.core.listen_config import LOOPBACK
from keyatlas.core.permissions import CLI_ACTOR

logger = logging.getLogger(__name__)


@contextmanager
def start_rpc_server(context: AppContext, url: str) -> Iterator[None]:
    """Accept RPC connections during the block. `url` is the HTTP address to publish."""
    key, rpc_file = secrets.token_hex(32), context.data_directory.rpc_file
    with Listener((LOOPBACK, 0), backlog=32) as listener:
        temporary_file = context.data_directory.scratch / rpc_file.name
        temporary_file.touch(0o600)
        temporary_file.write_text(json.dumps({"url": url, "port": listener.address[1], "key": key}))
        temporary_file.replace(rpc_file)
        arguments = (listener, context, key.encode())
        threading.Thread(target=_accept_connections, args=arguments, daemon=True).start()
        try:
            yield
        finally:
            rpc_file.unlink(missing_ok=True)


def _accept_connections(listener: Listener, context: AppContext, key: bytes) -> None:
    while not context.closing.is_set():
        with suppress(OSError):
            arguments = (listener.accept(), context, key)
            threading.Thread(target=_handle_connection, args=arguments, daemon=True).start()


def _handle_connection(connection: Connection[Any, Any], context: AppContext, key: bytes) -> None:
    def send_if_connected(message: Message) -> None:
        with suppress(OSError):
            connection.send(message)

    callbacks = {
        # Interrupting a command does not abort its operation.
        "progress": create_remote_callback(send_if_connected, "progress"),
        "write": create_remote_callback(connection.send, "write"),
    }
    with connection, suppress(EOFError, OSError, AuthenticationError):
        deliver_challenge(connection, key)
        answer_challenge(connection, key)
        operation, args, kwargs, callback_names = connection.recv()
        kwargs |= {name: callbacks[name] for name in callback_names}

        def run_operation() -> Any:
            # The previous command of a script may have gone to another server.
            if context.cluster:
                context.cluster.refresh()
            return operation(context, CLI_ACTOR, *args, **kwargs)

        try:
            response = execute_call(run_operation)
        except Exception:
            logger.exception("A command failed in the server")
            response = ERROR, KeyatlasError("The server failed to do this. Its log says why.")
        connection.send(response)
