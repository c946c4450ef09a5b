"""Run the agent as a subprocess, with a pseudo-terminal and an X display."""

import os
import pty
import select
import signal
import subprocess
import sys
import time

from tests.support.deployment import KEYATLAS, TIMEOUT_S
from tests.support.typing_replay import build_key_events, generate_quick_keys, replay_on_x

_LONG_TIMEOUT_SCRIPT = f"""
from capture.agent import uploader
from keyatlas.cli.main import main
uploader.RESPONSE_TIMEOUT_S = {TIMEOUT_S}
main()
"""


class AgentProcess:
    def __init__(
        self,
        display,
        data_directory,
        arguments,
        *,
        stdin=None,
        long_timeout=True,
        program=None,
        **variables,
    ):
        """`long_timeout` lifts the two-second response timeout, which a loaded host exceeds.

        `program` is the command to run in place of `keyatlas agent`.
        """
        keyatlas = [sys.executable, "-c", _LONG_TIMEOUT_SCRIPT] if long_timeout else [KEYATLAS]
        program = program or [*keyatlas, "agent"]
        self.master_descriptor, self.slave_descriptor = pty.openpty()
        self.output = ""
        self._display = display
        self._read_offset = 0
        name = os.ttyname(self.slave_descriptor)
        # The first terminal that a new session opens becomes its controlling terminal.
        in_terminal = ["sh", "-c", f'exec <>{name} >&0 2>&0; exec "$@" <>{stdin or name}', "sh"]
        self.process = subprocess.Popen(
            [*in_terminal, *program, "--home", str(data_directory), *arguments],
            env=display.build_environment(**variables),
            start_new_session=True,
            # A test run in a background job would otherwise pass on its ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def expect(self, text):
        """Wait until `text` is printed after the previously expected text."""
        deadline = time.monotonic() + TIMEOUT_S
        while text not in self.output[self._read_offset :]:
            exited = self.process.poll() is not None
            if not self._read(0.01):
                assert not exited and time.monotonic() < deadline, f"no {text!r} in {self.output!r}"
        self._read_offset = self.output.index(text, self._read_offset) + len(text)
        return self

    def type(self, text, keys_ms=None):
        """Inject key events, write `text` to the terminal, and return the injected events."""
        keys_ms = generate_quick_keys(len(text)) if keys_ms is None else keys_ms
        sent = replay_on_x(self._display, build_key_events(text, keys_ms))
        self.send(text)
        return sent

    def send(self, text):
        """Write `text` to the terminal without key events."""
        os.write(self.master_descriptor, text.encode())

    def wait_for_exit(self):
        code = self.process.wait(TIMEOUT_S)
        while self._read(0):
            pass
        return code

    def has_unread_input(self):
        return bool(select.select([self.slave_descriptor], [], [], 0)[0])

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master_descriptor)
        os.close(self.slave_descriptor)

    def _read(self, timeout_s):
        readable = select.select([self.master_descriptor], [], [], timeout_s)[0]
        if readable:
            self.output += os.read(self.master_descriptor, 65536).decode(errors="replace")
        return bool(readable)
