import uuid

import pytest

from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from tests.capture.agent.live_server import suspend_server
from tests.support.typing_replay import generate_quick_keys

pytestmark = pytest.mark.slow

TARGET_COUNT = MIN_ENROLMENT_ATTEMPTS


def enrol_up_to(count, invited_user):
    invited_user.set_consent()
    while invited_user.fetch_enrolment()["done"] < count:
        repetition = {"id": uuid.uuid4().hex, "keys": generate_quick_keys(7)}
        invited_user.api.post("/api/v1/enrolment/attempts", json=repetition).raise_for_status()


def test_enrol_counts_only_complete_entries_after_consent(start_agent, invited_user):
    agent = start_agent("enrol", "--count", "2").expect("Do you agree")
    agent.type("abcdef\n")
    agent.expect("Do you agree").send("y\n")
    agent.expect("Listening").type("abcdef\nabx\nabcdef\n")

    assert agent.expect("no harm done").expect("2 of 2").wait_for_exit() == 0
    state = invited_user.fetch_enrolment()
    assert (state["consent"], state["done"]) == ("given", 2)
    assert all(paragraph in agent.output for paragraph in state["notice"])
    assert not agent.has_unread_input()


def test_enrol_uploads_spooled_attempts_at_next_sitting(start_agent, invited_user, server):
    enrol_up_to(8, invited_user)
    agent = start_agent("enrol", "--count", "1", long_timeout=False).expect("Listening")
    with suspend_server(server):
        agent.type("abcdef\n")
        assert agent.expect("still on this machine: 1").wait_for_exit() == 0

    agent = start_agent("enrol").expect(f"9 of {TARGET_COUNT} repetitions are done")
    agent.expect("This time: 1 more").expect("Listening").type("abcdef\n")

    assert agent.expect("Stopped listening").wait_for_exit() == 0
    assert invited_user.fetch_enrolment()["done"] == 10


def test_enrol_skips_prompt_when_complete(start_agent, invited_user):
    enrol_up_to(TARGET_COUNT, invited_user)
    agent = start_agent("enrol")

    assert agent.expect("already complete").wait_for_exit() == 0
    assert "Listening" not in agent.output


def test_enrol_exits_and_clears_spool_on_withdrawal(start_agent, invited_user, data_directory):
    invited_user.set_consent()
    agent = start_agent("enrol").expect("Listening")
    invited_user.set_consent(given=False)
    agent.type("abcdef\n")

    assert agent.wait_for_exit() == 1
    assert not list(data_directory.rglob("enrolment-*/*"))


def test_enrol_skips_prompt_when_consent_is_declined(start_agent, invited_user):
    agent = start_agent("enrol").expect("Do you agree")
    agent.send("n\n")

    assert agent.wait_for_exit() == 0
    assert invited_user.fetch_enrolment()["consent"] == "declined"
    assert "Listening" not in agent.output


def test_enrol_rejects_invitation_of_other_user(start_agent, invited_user):
    agent = start_agent("enrol", user="other\x1b[2J")

    assert agent.wait_for_exit() == 1
    assert f"This invitation is for {invited_user.name}, not for other\\x1b[2J." in agent.output


def test_enrol_rejects_agent_token(start_agent, server):
    agent = start_agent("enrol", token=server.deployment.create_token("agent"))

    assert agent.wait_for_exit() == 1
    assert "must hold your own invitation link" in agent.output
