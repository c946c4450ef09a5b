"""Routes for agents and login forms: the fixed password, and heartbeats."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from keyatlas.core.http.caller import Caller
from keyatlas.features.configuration.service.settings import FixedPassword, read_password
from keyatlas.features.verification.schemas import Label
from keyatlas.features.verification.service.devices import record_heartbeat

router = APIRouter(tags=["recorders"])
MAX_HEARTBEAT_INTERVAL_S = 7 * 24 * 3600


class HeartbeatRequest(BaseModel):
    device: Annotated[Label, Field(min_length=1)]
    next_within_s: Annotated[
        float | None,
        Field(
            ge=0, le=MAX_HEARTBEAT_INTERVAL_S, description="When the next is due. Null: clean exit"
        ),
    ] = None


@router.get(
    "/password",
    responses={409: {"description": "No password has been set"}},
    operation_id="get_password_api_v1_password_get",
)
async def get_password(caller: Caller) -> FixedPassword:
    """Return the fixed password that every user types. It is not a secret."""
    return caller.run(read_password)


@router.post("/heartbeats", status_code=204, operation_id="post_heartbeat_api_v1_heartbeats_post")
def post_heartbeat(heartbeat: HeartbeatRequest, caller: Caller) -> None:
    """Record that an agent is running."""
    caller.run(record_heartbeat, heartbeat.device, heartbeat.next_within_s)
