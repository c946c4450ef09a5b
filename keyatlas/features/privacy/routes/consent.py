"""Routes that record consent and its withdrawal, and give an enrollee their own data."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, StrictBool

from keyatlas.core.http.caller import Caller
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.features.enrolment.routes.users import ERROR_RESPONSES, USER_PATH
from keyatlas.features.enrolment.state import EnrolmentState
from keyatlas.features.privacy.service.consent import (
    ConsentStatus,
    Notice,
    exempt_user,
    read_notice,
    record_login_consent,
    set_consent,
)
from keyatlas.features.privacy.service.personal_data import export_own_data

ZIP_MEDIA_TYPE = "application/zip"
router = APIRouter()


class ConsentRequest(BaseModel):
    """An enrollee's answer to the consent notice."""

    given: StrictBool
    notice_version: Annotated[
        str | None, Field(description="From the state. Guards against a change of the notice")
    ] = None


class LoginConsentRequest(BaseModel):
    """A user's answer to the consent notice, which a site showed during a login."""

    user: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    given: StrictBool
    notice_version: Annotated[
        str | None, Field(description="From `GET /notice`. Guards against a change of the notice")
    ] = None


@router.get("/notice", tags=["enrolment"])
def get_notice(caller: Caller) -> Notice:
    """Return the consent notice, for a site to show during a login."""
    return caller.run(read_notice)


@router.post(
    "/consents", tags=["enrolment"], responses={409: {"description": "The notice has changed"}}
)
def post_login_consent(body: LoginConsentRequest, caller: Caller) -> ConsentStatus:
    """Record a user's answer to the notice, once they have passed another factor.

    It creates an unknown user, and is idempotent. Declining after agreeing is a withdrawal.
    """
    return caller.run(
        record_login_consent, body.user, given=body.given, notice_version=body.notice_version
    )


@router.post(
    "/enrolment/consent",
    tags=["enrolment"],
    operation_id="post_consent_api_v1_enrolment_consent_post",
)
def post_consent(body: ConsentRequest, caller: Caller) -> EnrolmentState:
    """Agree or decline. Declining later is a withdrawal: collection stops and staff are alerted."""
    return caller.run(set_consent, given=body.given, notice_version=body.notice_version)


@router.get(
    "/enrolment/data",
    tags=["enrolment"],
    response_class=Response,
    responses={200: {"content": {ZIP_MEDIA_TYPE: {}}}},
    operation_id="get_data_api_v1_enrolment_data_get",
)
def get_data(caller: Caller) -> Response:
    """Return a zip file of the enrollee's own data."""
    headers = {"Content-Disposition": 'attachment; filename="keyatlas-my-data.zip"'}
    return Response(caller.run(export_own_data), headers=headers, media_type=ZIP_MEDIA_TYPE)


@router.post(
    f"{USER_PATH}/exempt",
    tags=["people"],
    status_code=204,
    responses=ERROR_RESPONSES,
    operation_id="post_exempt_api_v1_people__name__exempt_post",
)
def post_exempt(name: str, caller: Caller) -> None:
    """Withdraw consent on the user's behalf, which erases their timings and logins."""
    caller.run(exempt_user, name)
