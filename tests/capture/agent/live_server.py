"""Helpers for a real server process, shared by the agent's tests and benchmark."""

import signal
import uuid
from contextlib import contextmanager

from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from tests.support.deployment import wait_until


class InvitedUser:
    """A newly invited user, with an API client for their invitation token."""

    def __init__(self, server):
        self.name = f"user-{uuid.uuid4().hex[:8]}"
        [invitation] = server.deployment.call(invite_users, [Invitee(self.name)])
        self.link = server.url + invitation.path
        self.api = server.client(headers={"Authorization": f"Bearer {self.link.split('#')[1]}"})
        self._staff_api = server.api("analyst")

    def set_consent(self, given=True):
        self.api.post("/api/v1/enrolment/consent", json={"given": given}).raise_for_status()
        return self

    def fetch_enrolment(self):
        return self.api.get("/api/v1/enrolment").json()

    def wait_for_logins(self, count):
        return wait_for_stored_logins(self._staff_api, self.name, count)


def wait_for_stored_logins(api, user, count):
    """Wait for exactly `count` logins of `user`, and return them oldest first."""

    def fetch_logins():
        return api.get("/api/v1/attempts", params={"user": user}).json()["items"][::-1]

    wait_until(lambda: len(fetch_logins()) >= count)
    logins = fetch_logins()
    assert len(logins) == count
    return logins


@contextmanager
def suspend_server(server):
    """Stop the server process in this context: it accepts connections but never responds."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
