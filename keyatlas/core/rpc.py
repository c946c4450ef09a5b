"""The client with which a command runs operations in the server that holds its data directory.

The server (`keyatlas.server.rpc`) listens on a loopback port, and writes that port and a random key
to a file that only the data directory's owner can read. Each side proves that it has the key before
anything is unpickled.
"""

import json
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from typing import Any, cast

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import UnavailableError
from keyatlas.core.jobs.protocol import Message, receive_result
from keyatlas.core.listen_config import LOOPBACK
from keyatlas.core.permissions import Operation

CALLBACK_NAMES = ("progress", "write")


@dataclass(frozen=True)
class RpcClient:
    """A running server: `url` is its HTTP address, and `port` and `key` are for RPC."""

    url: str
    port: int
    key: str

    @classmethod
    def discover(cls, data_directory: DataDirectory) -> RpcClient | None:
        """Return a client of the server that holds `data_directory`, or None if there is none."""
        try:
            return cls(**json.loads(data_directory.rpc_file.read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None

    def run[**P, R](
        self, operation: Operation[Any, P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Run `operation` in the server. Its `progress` and `write` callbacks run here."""
        callbacks: dict[str, Any] = {
            name: kwargs.pop(name) for name in CALLBACK_NAMES if name in kwargs
        }
        request = (operation, args, kwargs, list(callbacks))
        with closing(self._exchange_messages(request)) as messages:
            return cast(R, receive_result(messages, callbacks))

    def _exchange_messages(self, request: object) -> Generator[Message]:
        """Send `request` and yield the server's messages. A callback's errors are not caught."""
        try:
            with Client((LOOPBACK, self.port), authkey=self.key.encode()) as connection:
                connection.send(request)
                while True:
                    yield connection.recv()
        except (EOFError, OSError, AuthenticationError) as error:
            raise UnavailableError("The server stopped before it answered. Try again.") from error
