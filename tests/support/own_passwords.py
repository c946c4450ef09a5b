"""A site that sends logins with users' own passwords to an application in this process."""

import uuid

from capture.simulation import simulate_typists
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.privacy.service.consent import record_login_consent
from keyatlas.features.review.service.confirmations import confirm_attempt
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.logins import read_login, submit_login
from model.enrolment import MIN_SCORED_ATTEMPTS

SITE = Actor("site", Role.APPLICATION)
STAFF = Actor("staff", Role.ADMIN)
NAME = "ada"
KEY_COUNT = 13
[TYPIST] = simulate_typists(1, KEY_COUNT, seed=7)
# A typist of another password, and so far from `TYPIST` that the verdict is stable.
[IMPOSTOR] = simulate_typists(1, KEY_COUNT, seed=8)


class Site:
    """Each call of `send_login` uses the next repetition. `defaults` are fields of every body."""

    def __init__(self, context, **defaults):
        self.context = context
        self.defaults = {"user": NAME, "credential_id": "first", "application": "mail", **defaults}
        self.repetition = 0
        record_login_consent(context, SITE, self.defaults["user"], given=True)

    def build_body(self, typist=TYPIST, **fields):
        self.repetition += 1
        [keys_ms] = typist.generate_attempts(self.repetition, 1)
        keys = None if "problem" in fields else keys_ms.tolist()
        return {"id": uuid.uuid4().hex, "keys": keys, **self.defaults, **fields}

    def send_login(self, typist=TYPIST, *, actor=SITE, **fields):
        """Submit an attempt, and return the stored login as staff see it."""
        body = self.build_body(typist, **fields)
        submit_login(self.context, actor, LoginSubmission(**body)).result()
        return read_login(self.context, STAFF, body["id"])

    def confirm_login(self, login):
        return confirm_attempt(self.context, SITE, login.id)

    def enrol_user(self, typist=TYPIST, **fields):
        """Send and confirm enough logins to protect the user, and return the confirmations."""
        return [
            self.confirm_login(self.send_login(typist, **fields))
            for _ in range(MIN_SCORED_ATTEMPTS)
        ]
