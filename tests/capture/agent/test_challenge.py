"""`login` on Wayland, where the hosted challenge takes the keys."""

import signal
import uuid
from unittest.mock import Mock

import pytest
from playwright.sync_api import expect

from capture.agent import challenge
from capture.agent.errors import RequestRejectedError, ServerUnavailableError
from capture.agent.login import LoginExitCode
from tests.support.deployment import wait_until
from tests.support.typing_replay import ChromiumKeyboard
from tests.support.typists import ENROLLED, REPETITIONS, build_typical_body

pytestmark = pytest.mark.slow

ENTRY = "abcdef\n"
WAYLAND = {"WAYLAND_DISPLAY": "wayland-0", "DISPLAY": ""}


@pytest.fixture
def start_login(start_agent, tmp_path):
    """A function that starts `login`, and returns the agent and the URL that it opens."""

    def start(**options):
        script, url_path = tmp_path / "browser", tmp_path / "url"
        script.write_text(f'#!/bin/sh\necho "$1" > {url_path}\n')
        script.chmod(0o700)
        agent = start_agent("login", BROWSER=str(script), **WAYLAND, **options)
        agent.expect("in your browser")
        return agent, wait_until(lambda: url_path.exists() and url_path.read_text().strip())

    return start


def test_login_accepts_challenge_with_device_token(start_agent, start_login, invited_user, browser):
    invited_user.set_consent()
    start_agent("enrol", **WAYLAND).wait_for_exit()
    for keys_ms in ENROLLED[0].generate_attempts(REPETITIONS + 3, 15):
        body = {"id": uuid.uuid4().hex, "keys": keys_ms[: len(ENTRY)].tolist()}
        invited_user.api.post("/api/v1/enrolment/attempts", json=body).raise_for_status()

    agent, url = start_login(token="")
    with browser.new_page() as page:
        page.goto(url)
        expect(page.get_by_role("textbox")).to_be_focused()
        ChromiumKeyboard(page).type(ENTRY, build_typical_body(ENROLLED[0])["keys"][: len(ENTRY)])

        assert agent.expect("Accepted.").wait_for_exit() == 0


def test_login_reports_interrupted_challenge(start_login, invited_user):
    agent, _ = start_login()

    agent.process.send_signal(signal.SIGTERM)

    assert agent.wait_for_exit() == 128 + signal.SIGTERM
    assert invited_user.wait_for_logins(1)[0]["reasons"] == ["prompt_abandoned"]


def test_login_rejects_count_on_wayland(start_agent):
    assert start_agent("login", "--count", "2", **WAYLAND).expect("--count").wait_for_exit() == 1


@pytest.mark.parametrize(
    "response",
    [
        [{"state": "expired"}],
        RequestRejectedError(404, "Unknown."),
        ServerUnavailableError("Down."),
    ],
)
def test_log_in_with_challenge_gives_no_verdict_without_result(response, monkeypatch):
    client = Mock(address="https://keyatlas.invalid")
    client.create_challenge.return_value = {"id": "1", "url": "/challenge/secret"}
    client.fetch_challenge.side_effect = response
    monkeypatch.setattr(challenge, "POLL_INTERVAL_S", 0)
    monkeypatch.setattr(challenge, "threading", Mock())

    exit_code = challenge.log_in_with_challenge(client, "laptop", "jsmith", print)

    assert exit_code == LoginExitCode.NO_VERDICT
    assert client.submit_login_attempt.call_args.args[0]["problem"] == "prompt_abandoned"
