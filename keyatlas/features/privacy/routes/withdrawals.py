"""HTTP routes for withdrawals of consent."""

from fastapi import APIRouter

from keyatlas.core.http.caller import Caller
from keyatlas.features.enrolment.routes.users import ERROR_RESPONSES
from keyatlas.features.privacy.service.withdrawals import (
    Withdrawal,
    approve_withdrawal,
    list_withdrawals,
    release_cases,
)

router = APIRouter(prefix="/withdrawals", tags=["people"], responses=ERROR_RESPONSES)


@router.get("")
def get_withdrawals(caller: Caller) -> list[Withdrawal]:
    """Withdrawals that await approval, or the release of retained cases."""
    return caller.run(list_withdrawals)


@router.post("/{name:path}/approval", status_code=204)
def post_withdrawal_approval(name: str, caller: Caller) -> None:
    """Exempt the person, and erase their data except open and impostor cases."""
    caller.run(approve_withdrawal, name)


@router.post("/{name:path}/release", status_code=204)
def post_case_release(name: str, caller: Caller) -> None:
    """Erase the cases that were retained after an approved withdrawal."""
    caller.run(release_cases, name)
