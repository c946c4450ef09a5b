"""Routes with which a client starts and polls a challenge, and the page that answers it."""

from typing import Annotated

from fastapi import APIRouter, Form, Path
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from keyatlas.core.http.caller import Caller
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.challenge.answering import answer_challenge, open_challenge
from keyatlas.features.challenge.pages import (
    ErrorPageRoute,
    format_retry_message,
    render_message,
    render_prompt,
)
from keyatlas.features.challenge.service.challenges import (
    ChallengeLink,
    ChallengeStatus,
    read_challenge,
    start_challenge,
)
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.schemas import Label

router = APIRouter(tags=["challenges"])
page_router = APIRouter(route_class=ErrorPageRoute)


class ChallengeRequest(BaseModel):
    """Who must type, and the application whose policy gives the action."""

    model_config = ConfigDict(extra="forbid")

    user: Annotated[Label, Field(min_length=1)]
    application: Label | None = None


@router.post(
    "/challenges",
    status_code=201,
    responses={
        404: {"description": "No user has this name"},
        409: {"description": "No password has been set"},
    },
)
def post_challenge(request: ChallengeRequest, caller: Caller) -> ChallengeLink:
    """Start a hosted typing challenge. Its URL works once, for ten minutes, with no sign-in."""
    base_url = get_server_context().url
    return caller.run(start_challenge, request.user, request.application, base_url=base_url)


@router.get("/challenges/{id}", responses={404: {"description": "Not one of this token's"}})
def get_challenge(
    id: Annotated[str, Path(pattern=r"^[0-9a-f]{1,32}$")], caller: Caller
) -> ChallengeStatus:
    """Return the state of a challenge that this token started, and its result once completed."""
    return caller.run(read_challenge, id)


@page_router.get("/challenge/{secret}")
def get_challenge_page(secret: str) -> HTMLResponse:
    """Show the prompt."""
    return _render_challenge(secret)


@page_router.post("/challenge/{secret}")
def post_challenge_page(secret: str, keyatlas: Annotated[str, Form()] = "") -> HTMLResponse:
    """Submit an entry, and ask for another or end. Only the client learns the result."""
    context = get_server_context().get_context(VerificationContext)
    if answer := answer_challenge(context, secret, keyatlas):
        return _render_challenge(secret, format_retry_message(answer))
    return render_message("Done", "You can close this tab, and return to where you signed in.")


def _render_challenge(secret: str, retry_message: str = "") -> HTMLResponse:
    context = get_server_context().context
    challenge = open_challenge(context, secret)
    user = context.config.get_label(challenge.user_id)
    return render_prompt(user, challenge.application, retry_message=retry_message)
