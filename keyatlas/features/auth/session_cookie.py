"""Authentication of a browser by its session cookie."""

from collections.abc import Mapping

from keyatlas.core.http.server_context import ServerContext
from keyatlas.core.permissions import Actor
from keyatlas.features.auth.credentials import authenticate_cookie


def get_signed_in_actor(server: ServerContext, cookies: Mapping[str, str]) -> Actor | None:
    """Return the account that `cookies` are signed in to on `server`, or None."""
    return authenticate_cookie(server.context.config, cookies.get(server.cookie_name, ""))
