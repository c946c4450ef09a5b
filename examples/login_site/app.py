"""A login site that asks for a name, a real password, and then keyatlas's fixed password.

    KEYATLAS_TOKEN=... python examples/login_site/app.py --server URL --user NAME

The server's policy for the application `example` decides who is let in. See docs/integration.md.
"""

import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer
import uvicorn
from fastapi import Depends, FastAPI, Form, Request, Response
from fastapi.templating import Jinja2Templates

from keyatlas_agent.client import AgentError, Client

APPLICATION = "example"
MAX_ATTEMPTS = 3
SESSION_TTL_S = 600

templates = Jinja2Templates(Path(__file__).with_name("templates"))
FormField = Annotated[str, Form()]


@dataclass
class LoginSession:
    started_at: float = field(default_factory=time.monotonic)
    user: str | None = None  # set once the real password has been verified
    attempt_ids: set[str] = field(default_factory=set)


def create_app(client: Client, accounts: dict[str, str]) -> FastAPI:
    """Return the site. Replace `accounts` and `sessions` with your user and session stores."""
    sessions: dict[str, LoginSession] = {}

    def delete_expired_sessions() -> None:
        for session, login in list(sessions.items()):
            if time.monotonic() - login.started_at > SESSION_TTL_S:
                sessions.pop(session, None)

    app = FastAPI(openapi_url=None, dependencies=[Depends(delete_expired_sessions)])

    def render_page(
        request: Request, message: str, status: int = 200, session: str = ""
    ) -> Response:
        """Render the page with `message`, and with the login form if `session` is given."""
        context: dict[str, Any] = {"message": message, "recorder_url": client.recorder_url}
        if login := sessions.get(session):
            context |= {"session": session, "user": login.user}
            with suppress(AgentError):  # without the field, the attempt is reported as `missing`
                context["fixed"] = client.fetch_password()
        return templates.TemplateResponse(request, "login.html", context, status)

    @app.get("/")
    def show_form(request: Request) -> Response:
        session = secrets.token_urlsafe()
        sessions[session] = LoginSession()
        return render_page(request, "", session=session)

    @app.post("/")
    def sign_in(
        request: Request,
        session: FormField = "",
        name: FormField = "",
        password: FormField = "",
        keyatlas: FormField = "",
    ) -> Response:
        if (login := sessions.get(session)) is None:
            return render_page(request, "That form has expired.", 400)
        if login.user is None:
            expected = accounts.get(name)
            if not (expected and secrets.compare_digest(password.encode(), expected.encode())):
                return render_page(request, "Wrong name or password.", 401, session)
            login.user = name

        source = request.client.host if request.client else None
        decision = client.check_login(login.user, keyatlas, session=session, source=source)
        login.attempt_ids.add(decision.attempt_id)
        should_retry = decision.verdict == "uncertain" or (
            decision.verdict == "unscored" and decision.action == "step_up"
        )
        if should_retry and decision.action != "deny" and len(login.attempt_ids) < MAX_ATTEMPTS:
            return render_page(request, "Please type the phrase once more.", 200, session)
        sessions.pop(session, None)
        if decision.action == "deny":
            return render_page(request, "We could not confirm that it is you.", 403)
        if decision.action == "step_up":  # examples/django_site has a second factor
            return render_page(request, "Please confirm with another factor.", 403)
        return render_page(request, f"Welcome, {login.user}.")

    return app


def main(
    server: Annotated[str, typer.Option(help="The address of keyatlas.")],
    user: Annotated[str, typer.Option(help="The one account on this site.")],
    password: Annotated[str, typer.Option(prompt="Make up its password", hide_input=True)],
    port: int = 8000,
) -> None:
    if not (token := os.environ.get("KEYATLAS_TOKEN")):
        raise SystemExit("Set KEYATLAS_TOKEN to a token from `keyatlas token create`.")
    with Client(server, token, application=APPLICATION) as client:
        uvicorn.run(create_app(client, {user: password}), port=port)


if __name__ == "__main__":
    typer.run(main)
