"""Routes for enrollees. The bearer token is the fragment of an invitation link."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body

from keyatlas.core.http.caller import Caller
from keyatlas.features.enrolment.service.device_tokens import create_device_token
from keyatlas.features.enrolment.service.repetitions import (
    EnrolmentAnswer,
    Repetition,
    add_repetition,
    read_enrolment,
)
from keyatlas.features.enrolment.state import EnrolmentState

router = APIRouter(prefix="/enrolment", tags=["enrolment"])


@dataclass(frozen=True)
class DeviceToken:
    """An agent token that can submit attempts for one user only."""

    token: str


@router.get("", operation_id="get_enrolment_api_v1_enrolment_get")
def get_enrolment(caller: Caller) -> EnrolmentState:
    """Return the consent notice, and the progress of the link's holder."""
    return caller.run(read_enrolment)


@router.post(
    "/attempts",
    responses={409: {"description": "Enrolment is complete, or the id or password has changed"}},
    operation_id="post_repetition_api_v1_enrolment_attempts_post",
)
def post_repetition(entry: Repetition, caller: Caller) -> EnrolmentAnswer:
    """Add one repetition. It is idempotent: a retry stores nothing. 403 without consent."""
    return caller.run(add_repetition, entry)


@router.post(
    "/devices", status_code=201, responses={409: {"description": "The user has too many devices"}}
)
def post_device(
    device: Annotated[str, Body(embed=True, pattern=r"^[A-Za-z0-9._-]{1,64}$")], caller: Caller
) -> DeviceToken:
    """Create an agent token for `device`, bound to the link's holder. 403 without consent."""
    return DeviceToken(caller.run(create_device_token, device))
