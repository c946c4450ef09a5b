import json
import signal
import stat
import termios
from datetime import UTC, datetime

import pytest

from keyatlas.features.visualisation.service.live import read_summary
from tests.capture.agent.live_server import suspend_server
from tests.capture.fake_server import TOKEN
from tests.support.deployment import wait_until
from tests.support.typing_replay import build_key_events, replay_on_x

pytestmark = pytest.mark.slow


def get_agent_state(server, data_directory):
    device = (data_directory / "agent" / "device").read_text()
    agents = server.deployment.call(read_summary).agents
    return {item.device: item.state for item in agents}.get(device)


@pytest.mark.parametrize("stdin", [None, "/dev/null"])
def test_login_leaks_no_other_text_to_server_or_shell(
    start_agent, invited_user, data_directory, stdin
):
    agent = start_agent("login", stdin=stdin).expect("Listening. Type abcdef")
    agent.type("hunter2\n")
    agent.expect("no harm done")
    agent.type("abcdef\n")

    assert agent.expect("Stopped listening").expect("No verdict").wait_for_exit() == 4
    [login] = invited_user.wait_for_logins(1)
    assert (login["recorder"], len(login["keys"])) == ("agent", 7)
    assert login["device"] == (data_directory / "agent" / "device").read_text()
    assert "hunter2" not in agent.output
    assert not agent.has_unread_input()
    assert termios.tcgetattr(agent.slave_descriptor)[3] & termios.ECHO


@pytest.mark.parametrize(
    ("verdicts", "exit_code", "expected_output"),
    [
        (["uncertain", "accepted"], 0, "Accepted."),
        (["uncertain", "flagged"], 3, "Flagged."),
        (["uncertain", "uncertain", "flagged attempt_limit"], 3, "Flagged."),
        (["uncertain", "uncertain", "uncertain borderline"], 4, "No verdict: uncertain"),
    ],
)
def test_login_retries_uncertain_attempt_in_same_session(
    start_agent, fake_server, data_directory, verdicts, exit_code, expected_output
):
    fake_server.verdicts = list(verdicts)
    agent = start_agent("login", url=fake_server.url, token=TOKEN).expect("Listening")
    agent.type("abcdef\n")
    for _ in verdicts[1:]:
        agent.expect("One more try").expect("Listening").type("abcdef\n")

    assert agent.expect(expected_output).wait_for_exit() == exit_code
    first = fake_server.attempts[0]
    assert first["session"]
    assert [item["session"] for item in fake_server.attempts] == [first["session"]] * len(verdicts)
    assert set(first) == {"id", "user", "session", "keys", "device", "recorder", "typed_at"}
    assert {path.name for path in data_directory.rglob("*") if path.is_file()} == {
        "device",
        "password.json",
    }


def test_login_with_count_exits_with_most_severe_code(start_agent, fake_server):
    fake_server.verdicts = ["uncertain", "flagged", "accepted"]
    agent = start_agent("login", "--count", "3", url=fake_server.url, token=TOKEN)
    agent.expect("Listening").type("abcdef\n" * 3)

    assert agent.wait_for_exit() == 3
    assert [attempt["session"] for attempt in fake_server.attempts] == [None] * 3


def test_login_ignores_keys_of_other_windows(start_agent, invited_user, display):
    agent = start_agent("login", "--count", "0").expect("Listening")
    display.focus(display.create_window())
    replay_on_x(display, build_key_events("abcdef\nsecret\nabcdef\n\n\n\n"))
    agent.send("\x1b[200~abcdef\x1b[201~")  # is read only after the keys before it
    agent.expect("Pasted text")
    display.focus(display.window)
    agent.type("\nabcdef\n")
    invited_user.wait_for_logins(2)
    agent.send("\x1b[O\x1b[200~abcdef\x1b[201~")  # the focus goes to another tab of the terminal
    invited_user.wait_for_logins(3)
    replay_on_x(display, build_key_events("abcdef\nabcdef\n"))
    agent.send("\x03")

    assert agent.wait_for_exit() == 130
    pasted, typed, pasted_again = invited_user.wait_for_logins(3)
    assert (pasted["reasons"], pasted["keys"], pasted_again["keys"]) == (["pasted"], None, None)
    assert len(typed["keys"]) == 7
    assert "no harm done" not in agent.output


def test_login_reports_text_without_key_events(start_agent):
    agent = start_agent("login").expect("Listening")
    agent.send("abcdef\n")

    agent.expect("sees no key events")


def test_login_shuts_down_cleanly_on_sigterm(start_agent, server, data_directory):
    agent = start_agent("login").expect("Listening")
    wait_until(lambda: get_agent_state(server, data_directory) == "listening")
    agent.process.terminate()

    assert agent.wait_for_exit() == 128 + signal.SIGTERM
    wait_until(lambda: get_agent_state(server, data_directory) == "stopped")
    assert termios.tcgetattr(agent.slave_descriptor)[3] & termios.ECHO
    assert agent.output.count("\x1b[?2004h") == agent.output.count("\x1b[?2004l") == 1


def test_login_uploads_spooled_attempts_once_after_outage(
    start_agent, server, invited_user, data_directory
):
    token = server.deployment.create_token("agent")
    agent = start_agent("login", "--count", "2", token=token, long_timeout=False).expect(
        "Listening"
    )
    with suspend_server(server):
        agent.type("abcdef\nabcdef\n")
        typed_by = datetime.now(UTC)
        assert agent.expect("kept for later").wait_for_exit() == 4
    assert "sees no key events" not in agent.output
    for path in [data_directory, *data_directory.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    spooled_files = {path: path.read_bytes() for path in sorted(data_directory.rglob("logins/*"))}

    for _ in range(2):
        for (
            path,
            record,
        ) in spooled_files.items():  # the second time, as if the answers had been lost
            path.write_bytes(record)
        agent = start_agent("login", token=token).expect("kept from earlier: 2")
        wait_until(lambda: not list(data_directory.rglob("logins/*")))
        agent.process.kill()

    sent = [json.loads(record)["attempt"] for record in spooled_files.values()]
    logins = invited_user.wait_for_logins(2)
    assert [login["keys"] for login in logins] == [attempt["keys"] for attempt in sent]
    first, second = (datetime.fromisoformat(login["typed_at"]) for login in logins)
    assert first < second < datetime.fromisoformat(logins[0]["received_at"])
    # The second was typed during the wait for the first's verdict, and is not dated after it.
    assert (second - typed_by).total_seconds() < 0.8


def test_login_fails_offline_without_cached_password(start_agent, fake_server):
    fake_server.failure = "down"
    agent = start_agent("login", url=fake_server.url, token=TOKEN)

    assert agent.expect("needs it once").wait_for_exit() == 1


def test_login_starts_offline_with_cached_password(start_agent, fake_server):
    start_agent("login", url=fake_server.url, token=TOKEN).expect("Listening").process.kill()
    fake_server.failure = "down"

    agent = start_agent("login", url=fake_server.url, token=TOKEN)

    agent.expect("kept until it answers").expect("Listening. Type abcdef")


def test_login_imports_no_heavy_library(start_agent):
    agent = start_agent("login", long_timeout=False, PYTHONPROFILEIMPORTTIME="1").expect(
        "Listening"
    )
    imported = {line.rpartition("|")[2].strip() for line in agent.output.splitlines()}

    assert "pynput" in imported
    assert not imported & {"torch", "streamlit", "numpy", "pandas", "duckdb", "fastapi"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"DISPLAY": ""}, "no display to listen to (DISPLAY is not set). You can enrol in a"),
        ({"token": ""}, "Set KEYATLAS_TOKEN"),
        ({"token": "revoked"}, "valid token"),
    ],
)
def test_login_names_cause_of_startup_failure(start_agent, setting, message):
    agent = start_agent("login", **setting)

    assert agent.wait_for_exit() == 1
    assert message in agent.output
    assert len(agent.output.splitlines()) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_login_reports_an_abandoned_prompt(start_agent, invited_user, stop):
    agent = start_agent("login").expect("Listening")
    agent.expect("Ctrl+C stops").process.send_signal(stop)

    assert agent.wait_for_exit() == 128 + stop
    [login] = invited_user.wait_for_logins(1)
    assert (login["verdict"], login["reasons"]) == ("unscored", ["prompt_abandoned"])


def test_login_reports_an_abandoned_retry_in_the_same_session(start_agent, fake_server):
    fake_server.verdicts = ["uncertain", "unscored prompt_abandoned"]
    agent = start_agent("login", url=fake_server.url, token=TOKEN).expect("Listening")
    agent.type("abcdef\n")
    agent.expect("One more try").expect("Listening").send("\x03")

    assert agent.wait_for_exit() == 130
    first, second = fake_server.attempts
    assert (second["problem"], second["session"]) == ("prompt_abandoned", first["session"])
