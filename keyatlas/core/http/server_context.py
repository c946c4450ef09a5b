"""The application that this process serves, registered at start-up for routes and pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from keyatlas.core.context import AppContext
from keyatlas.core.errors import UnavailableError
from keyatlas.core.listen_config import ListenConfig


@dataclass(frozen=True)
class ServerContext:
    """An open application and its address. If `is_demo`, links sign in without a password."""

    context: AppContext
    listen_config: ListenConfig
    is_demo: bool = False

    @property
    def url(self) -> str:
        """The base URL for links."""
        return self.context.config.settings.public_url or self.listen_config.url

    @property
    def cookie_name(self) -> str:
        """The session cookie's name. It has the port, as browsers share cookies between ports.

        Servers on a shared database use one name, so that a sign-in holds on all of them.
        """
        return f"keyatlas_{'cluster' if self.context.cluster else self.listen_config.port}"

    def get_context[Context: AppContext](self, context_type: type[Context]) -> Context:
        """Return `context` as a feature's type, for a route that has no actor yet."""
        assert isinstance(self.context, context_type)
        return self.context


_servers: list[ServerContext] = []


def is_serving() -> bool:
    """Return whether a server is registered."""
    return bool(_servers)


def get_server_context() -> ServerContext:
    """Return the registered server. Raise `UnavailableError` if there is none."""
    if not _servers:
        raise UnavailableError("The server is starting or stopping. Try again in a moment.")
    return _servers[-1]


@contextmanager
def register_server_context(server: ServerContext) -> Iterator[None]:
    """Make `get_server_context` return `server` during the block."""
    _servers.append(server)
    try:
        yield
    finally:
        _servers.remove(server)
