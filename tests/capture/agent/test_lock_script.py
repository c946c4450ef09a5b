"""The sign-in script of docs/agent.md, with the agent and `loginctl` mocked."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.deployment import TIMEOUT_S

AGENT_PAGE = Path(__file__).parents[3] / "docs" / "agent.md"


@pytest.fixture
def start_script(tmp_path):
    def start(agent_commands, timeout_s=120):
        [script] = re.findall(r"```sh\n(#!/bin/sh.*?)```", AGENT_PAGE.read_text("utf-8"), re.DOTALL)
        for name, commands in {"keyatlas-agent": agent_commands, "loginctl": 'echo "$1"'}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{commands}\n")
            (tmp_path / name).chmod(0o700)
        script = script.replace("/path/to/venv/bin/", "").replace(" 120 ", f" {timeout_s} ")
        return subprocess.Popen(
            ["sh", "-c", script],
            env={"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=reset_signals,
        )

    return start


def reset_signals():
    """Undo what a background job inherits: a shell cannot trap a signal that it starts ignoring."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def read_output(script):
    return script.communicate(timeout=TIMEOUT_S)[0]


def test_lock_script_leaves_an_accepted_login_unlocked(start_script):
    assert read_output(start_script("echo accepted")) == "accepted\n"


@pytest.mark.parametrize("exit_code", [1, 2, 3, 4, 130])
def test_lock_script_locks_on_any_other_exit_code(start_script, exit_code):
    assert read_output(start_script(f"exit {exit_code}")) == "lock-session\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_lock_script_locks_when_its_process_group_is_signalled(start_script, stop):
    script = start_script("echo listening; exec sleep 60")
    assert script.stdout.readline() == "listening\n"

    os.killpg(script.pid, stop)

    assert read_output(script) == "lock-session\n"


def test_lock_script_locks_when_the_prompt_is_ignored(start_script):
    assert read_output(start_script("exec sleep 60", timeout_s=0.1)) == "lock-session\n"
