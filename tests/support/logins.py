"""Logins submitted to an application that is open in this process."""

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.logins import read_login, submit_login


def send_login_body(context, body):
    """Submit `body`, and return the stored login with its decision."""
    submit_login(context, CLI_ACTOR, LoginSubmission(**body)).result()
    return read_login(context, CLI_ACTOR, body["id"])
