"""Rendering of the challenge's pages, and a route class that shows errors as pages."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from keyatlas.core.errors import KeyatlasError
from keyatlas.core.http.rendering import create_page_renderer
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS, Problem
from keyatlas.features.verification.service.logins import Answer

# A protected site forwards only this prefix, so the pages load their assets from it too.
PATH_PREFIX = "/_keyatlas"
ASSET_PATH = f"{PATH_PREFIX}/assets"

_render_template = create_page_renderer(__package__)


def render_page(template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Return the page `template`, with its assets under `ASSET_PATH`."""
    return _render_template(template, status, asset_path=ASSET_PATH, **values)


def render_message(title: str, text: str, status: int = 200, retry_url: str = "") -> HTMLResponse:
    """Return a page with one message, and a link to `retry_url` if there is one."""
    return render_page("message.html", status, title=title, text=text, retry_url=retry_url)


def render_prompt(
    user: str, application: str | None, *, retry_message: str = "", signed_state: str = ""
) -> HTMLResponse:
    """Return the form that times the fixed password. It posts to its own URL."""
    return render_page(
        "prompt.html",
        user=user,
        application=application,
        password=get_server_context().context.config.get_password(),
        retry_message=retry_message,
        signed_state=signed_state,
    )


def describe_problem(answer: Answer | None) -> str:
    """Return why the browser gave no timings, or else "". Other reasons could guide an impostor."""
    reasons = answer.reasons if answer else []
    return " ".join(REASON_DESCRIPTIONS[reason] for reason in reasons if reason in Problem)


def format_retry_message(answer: Answer) -> str:
    """Return the request for another entry after `answer`."""
    return f"{describe_problem(answer)} Please type it once more, at your usual pace.".strip()


class ErrorPageRoute(APIRoute):
    """Responds to a `KeyatlasError` with a page instead of JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return the default handler, wrapped to render errors."""
        default_handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await default_handler(request)
            except KeyatlasError as error:
                return render_message("The typing check cannot run", str(error), error.http_status)

        return handle_request
