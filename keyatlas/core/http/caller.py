"""The `Caller` dependency, with which a route runs operations as the authenticated actor."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from keyatlas.core.client import LocalClient
from keyatlas.core.http.server_context import get_server_context

# Only for the OpenAPI document: the gateway checks the token before the body is read.
BEARER = HTTPBearer(auto_error=False, description="From `keyatlas token create`")


def get_caller(request: Request) -> LocalClient:
    """Return a client for the actor that the gateway authenticated."""
    return LocalClient(get_server_context().context, request.scope["actor"])


async def _resolve_caller(
    request: Request, _token: Annotated[object, Depends(BEARER)]
) -> LocalClient:
    return get_caller(request)


Caller = Annotated[LocalClient, Depends(_resolve_caller)]
