"""Routes that submit and read login attempts."""

import asyncio
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query

from keyatlas.core.http.caller import Caller
from keyatlas.features.verification.login_view import LoginView
from keyatlas.features.verification.routes.login_route import LoginRoute
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.logins import (
    Answer,
    AnswerWithScore,
    list_logins,
    read_login,
    submit_login,
)

router = APIRouter(tags=["attempts"])


@dataclass(frozen=True)
class LoginList:
    """A page of logins. `next` is null on the last page."""

    items: list[LoginView]
    next: str | None


async def post_attempt(submission: LoginSubmission, caller: Caller) -> AnswerWithScore | Answer:
    """Decide a login attempt, and respond once it is on disk.

    It is idempotent: a retry gets the same response and stores nothing. An `agent` token gets no
    score or map coordinates.
    """
    return await asyncio.wrap_future(caller.run(submit_login, submission))


router.add_api_route(
    "/attempts",
    post_attempt,
    methods=["POST"],
    operation_id="post_attempt_api_v1_attempts_post",
    responses={409: {"description": "The id was used for other content"}},
    route_class_override=LoginRoute,
)


@router.get("/attempts", operation_id="get_attempts_api_v1_attempts_get")
def get_attempts(
    caller: Caller,
    user: Annotated[str | None, Query(description="A name or alias. Default: everyone")] = None,
    cursor: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,18}$", description="`next` from the page before")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> LoginList:
    """List login attempts, newest first."""
    page = caller.run(
        list_logins, user=user, before_seq=int(cursor) if cursor else None, limit=limit
    )
    return LoginList(
        page.items, None if page.next_before_seq is None else str(page.next_before_seq)
    )


@router.get(
    "/attempts/{id:path}",
    responses={404: {"description": "No attempt has this id"}},
    operation_id="get_attempt_api_v1_attempts__id__get",
)
def get_attempt(id: str, caller: Caller) -> LoginView:
    """Return one stored login attempt."""
    return replace(caller.run(read_login, id), id=id)
