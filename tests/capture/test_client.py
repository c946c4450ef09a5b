import json
import socket

import pytest

from capture.client import MAX_RECORDING_LENGTH, AgentError, Client, ServerUnavailableError
from tests.capture.fake_server import TOKEN, run_fake_server

RECORDING = json.dumps({"keys": [[0, 80], [150, 240]], "device": "browser-1"})


@pytest.fixture
def fake_server():
    with run_fake_server() as server:
        yield server


@pytest.fixture
def client(fake_server):
    with Client(fake_server.url, TOKEN, application="webmail", timeout_s=60) as client:
        yield client


def test_check_login_returns_server_decision(client, fake_server):
    fake_server.verdicts = ["unscored no_consent"]

    decision = client.check_login("jsmith", RECORDING, session="secret")

    assert (decision.action, decision.verdict) == ("step_up", "unscored")
    assert decision.needs_consent
    assert decision.attempt_id == fake_server.attempts[0]["id"]


def test_check_login_sends_only_hash_of_session(client, fake_server):
    client.check_login("jsmith", RECORDING, session="secret")

    assert "secret" not in json.dumps(fake_server.attempts)


def test_check_login_ignores_site_fields_in_recording(client, fake_server):
    site_fields = dict.fromkeys(["id", "user", "credential_id", "application", "session"], "other")

    client.check_login("jsmith", json.dumps({"problem": "pasted", **site_fields}), session="1")

    assert "other" not in fake_server.attempts[0].values()


def test_check_login_reuses_id_only_within_session(client):
    first, repeated, other = (
        client.check_login("jsmith", RECORDING, session=session).attempt_id for session in "aab"
    )

    assert first == repeated != other


@pytest.mark.parametrize(
    "recording",
    ["", "{", "7", '["keys"]', '{"keys": NaN}', RECORDING + " " * MAX_RECORDING_LENGTH],
    ids=["empty", "truncated", "number", "list", "nan", "oversized"],
)
def test_check_login_reports_invalid_recording_as_missing(client, fake_server, recording):
    client.check_login("jsmith", recording, session="1")

    assert fake_server.attempts[0]["problem"] == "missing"


def test_check_login_retries_lost_response_with_same_id(client, fake_server):
    fake_server.failure = "response lost"

    client.check_login("jsmith", RECORDING, session="1")

    assert (fake_server.post_count, len(fake_server.attempts)) == (3, 1)


@pytest.mark.parametrize("failure", ["down", 503, 403])
def test_check_login_steps_up_without_verdict(client, fake_server, failure, caplog):
    fake_server.failure = failure

    decision = client.check_login("jsmith", RECORDING, session="1")

    assert (decision.action, decision.verdict) == ("step_up", None)
    assert "No verdict" in caplog.text


def test_check_login_returns_outage_action_after_timeout():
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        url = f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}"
        with Client(url, TOKEN, application="a", timeout_s=0.1, outage_action="deny") as client:
            assert client.check_login("jsmith", RECORDING, session="1").action == "deny"


def test_check_login_rejects_empty_session(client):
    with pytest.raises(ValueError, match="session must not be empty"):
        client.check_login("jsmith", RECORDING, session="")


def test_fetch_password_raises_during_outage(client, fake_server):
    fake_server.failure = "down"

    with pytest.raises(ServerUnavailableError, match="cannot be reached"):
        client.fetch_password()


@pytest.mark.parametrize("options", [{"outage_action": "open"}, {"timeout_s": 0}])
def test_client_rejects_invalid_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Client("https://keyatlas.invalid", TOKEN, application="a", **options)


def test_client_rejects_plain_http_beyond_loopback():
    with pytest.raises(AgentError, match="Plain http"):
        Client("http://keyatlas.invalid", TOKEN, application="a")
