"""The routes that the Live page and the wall poll."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter

from keyatlas.core.http.caller import Caller
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.visualisation.map.schemas import Atlas
from keyatlas.features.visualisation.service.explanation import Explanation, explain_login
from keyatlas.features.visualisation.service.live import (
    LiveSummary,
    LiveUpdates,
    Span,
    get_last_login_seq,
    read_atlas,
    read_summary,
    read_updates,
)

router = APIRouter(prefix="/live", tags=["live"])

# Less than the server's shutdown timeout.
MAX_WAIT_S = 2.0
POLL_INTERVAL_S = 0.02
_UPDATES_ADAPTER = TypeAdapter(LiveUpdates)


@router.get("/atlas", response_model=Atlas)
def get_atlas(caller: Caller) -> Response:
    """Each enrolled person's outline on the map. A `wall` token is given no names."""
    return Response(caller.run(read_atlas).json, media_type=JSONResponse.media_type)


@router.get("/updates", response_model=LiveUpdates)
async def get_updates(
    caller: Caller,
    view: Annotated[str, Query(max_length=64, description="`view` of the previous response")] = "",
    after: Annotated[int, Query(ge=0, le=MAX_SEQ, description="Its `last_seq`")] = 0,
    wait_s: Annotated[float, Query(ge=0, le=MAX_WAIT_S, description="Long-poll timeout")] = 0,
) -> Response:
    """The latest 300 login attempts, or those since the previous response, by long polling."""
    deadline = time.monotonic() + wait_s
    while caller.run(get_last_login_seq) == after and time.monotonic() < deadline:
        await asyncio.sleep(POLL_INTERVAL_S)
    return await run_in_threadpool(_build_updates_response, caller, view, after)


def _build_updates_response(caller: Caller, view: str, after: int) -> Response:
    """Return the updates as JSON, splicing in the atlas's cached encoding."""
    updates = caller.run(read_updates, view, after)
    other_fields = _UPDATES_ADAPTER.dump_json(updates, exclude={"atlas"}).removeprefix(b"{")
    atlas = updates.atlas.json if updates.atlas else b"null"
    return Response(b'{"atlas":%b,%b' % (atlas, other_fields), media_type=JSONResponse.media_type)


@router.get("/summary")
def get_summary(caller: Caller, span: Span = "1h") -> LiveSummary:
    """Verdicts over time, and which agents are alive."""
    return caller.run(read_summary, span)


@router.get("/attempts/{seq}", responses={404: {"description": "No login attempt has this number"}})
def get_explanation(seq: Annotated[int, Path(ge=0, le=MAX_SEQ)], caller: Caller) -> Explanation:
    """Why a login attempt got its verdict. Not for `wall`."""
    return caller.run(explain_login, seq)
