"""The fast path for login requests, which avoids FastAPI's per-request overhead."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from keyatlas.core.http.caller import get_caller
from keyatlas.features.verification.schemas import LoginSubmission


class LoginRoute(APIRoute):
    """Calls its endpoint directly, without dependency resolution or response validation.

    Any body but valid UTF-8 JSON goes to the default handler, which formats the errors.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return a handler that tries the fast path first."""
        default_handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            if submission := await _parse_submission(request):
                result = await self.endpoint(submission, get_caller(request))
                return Response(to_json(result), media_type=JSONResponse.media_type)
            return await default_handler(request)

        return handle_request


async def _parse_submission(request: Request) -> LoginSubmission | None:
    if request.headers.get("content-type") == JSONResponse.media_type:
        with suppress(ValidationError, ClientDisconnect):
            return LoginSubmission.model_validate_json(await request.body())
    return None
