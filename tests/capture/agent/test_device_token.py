import uuid

import pytest

from capture.agent.client import AgentPassword
from capture.agent.storage import AgentStorage
from keyatlas.features.auth.service.tokens import list_tokens, revoke_token
from keyatlas.features.enrolment.service.device_tokens import MAX_DEVICE_TOKEN_COUNT
from keyatlas.features.enrolment.service.invitations import revoke_link

pytestmark = pytest.mark.slow


def request_token(invited_user, device="laptop"):
    return invited_user.api.post("/api/v1/enrolment/devices", json={"device": device})


def submit_attempt(server, token, user):
    body = {"id": uuid.uuid4().hex, "user": user, "problem": "pasted"}
    headers = {"Authorization": f"Bearer {token}"}
    return server.client().post("/api/v1/attempts", json=body, headers=headers).status_code


def list_user_tokens(server, user):
    return [token for token in server.deployment.call(list_tokens) if token.user == user]


def test_device_token_submits_only_for_its_user(server, invited_user):
    token = request_token(invited_user.set_consent()).json()["token"]

    assert submit_attempt(server, token, invited_user.name) == 200
    assert submit_attempt(server, token, "other") == 403


def test_device_token_requires_consent(invited_user):
    assert request_token(invited_user).status_code == 403


@pytest.mark.parametrize("device", ["", "a" * 65, "a\nb", 7])
def test_device_token_rejects_invalid_device(server, invited_user, device):
    assert request_token(invited_user.set_consent(), device).status_code == 422
    assert list_user_tokens(server, invited_user.name) == []


def test_device_token_count_is_limited(invited_user):
    invited_user.set_consent()

    statuses = [request_token(invited_user).status_code for _ in range(MAX_DEVICE_TOKEN_COUNT + 1)]

    assert statuses == [201] * MAX_DEVICE_TOKEN_COUNT + [409]


def test_revoke_link_revokes_device_tokens(server, invited_user):
    token = request_token(invited_user.set_consent()).json()["token"]

    server.deployment.call(revoke_link, invited_user.name)

    assert submit_attempt(server, token, invited_user.name) == 401


def test_enrol_replaces_only_revoked_token(start_agent, server, invited_user):
    def enrol_on_wayland():
        agent = start_agent("enrol", WAYLAND_DISPLAY="wayland-0")
        assert agent.expect("in a browser").wait_for_exit() == 0

    invited_user.set_consent()
    enrol_on_wayland()
    enrol_on_wayland()
    [token] = list_user_tokens(server, invited_user.name)
    server.deployment.call(revoke_token, token.id)
    enrol_on_wayland()

    states = [token.state for token in list_user_tokens(server, invited_user.name)]
    assert sorted(states) == ["active", "revoked"]


def test_login_uses_device_token_despite_spooled_attempt_of_other_user(
    start_agent, server, invited_user, data_directory
):
    invited_user.set_consent()
    start_agent("enrol", WAYLAND_DISPLAY="wayland-0").wait_for_exit()
    spool = AgentStorage(data_directory, server.url).open_login_spool()
    other_attempt = {"id": "1", "user": "other", "problem": "pasted"}
    spool.add(other_attempt, AgentPassword("abcdef", closing_return=True))

    agent = start_agent("login", token=invited_user.link).expect("Listening")
    agent.type("abcdef\n")

    assert agent.wait_for_exit() == 4
    assert invited_user.wait_for_logins(1)[0]["keys"]
    assert [spooled.attempt for spooled in spool.list_pending()] == [other_attempt]
