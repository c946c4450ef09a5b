"""Runs the `keyatlas` command in a fork of a process that has its imports done.

The command has a process of its own, as usual, and starts seconds sooner. The tests in tests/e2e
start it from its executable instead.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

_fork_server = multiprocessing.get_context("forkserver")
_fork_server.set_forkserver_preload(
    [
        "pandas",
        "streamlit_app",
        "keyatlas.cli.main",
        "keyatlas.server.run",
        "keyatlas.features.verification.state_cache",
        __name__,
    ]
)


def _run_main(command, output_paths, environment, prepare):
    from keyatlas.cli.main import main

    for descriptor, path in enumerate(output_paths, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    if prepare:
        prepare()
    sys.argv = command
    main()


class ForkedCommand:
    """A running command, with the part of `subprocess.Popen`'s interface that the tests use.

    `prepare` is a picklable function that the new process calls first.
    """

    def __init__(self, command, stdout_path=os.devnull, stderr_path=os.devnull, prepare=None):
        self._command = command
        self._process = _fork_server.Process(
            target=_run_main, args=(command, (stdout_path, stderr_path), dict(os.environ), prepare)
        )
        # The child would import `__main__`, which Streamlit's AppTest leaves as a page's script.
        with patch.dict(sys.modules, __main__=ModuleType("__main__")):
            self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def send_signal(self, signal_number):
        os.kill(self.pid, signal_number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.poll()


def run_forked_command(command, timeout_s):
    """Run `command` to its end, and return a `CompletedProcess` with its output as text."""
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        process = ForkedCommand(command, stdout.name, stderr.name)
        try:
            exit_code = process.wait(timeout_s)
        finally:
            process.kill()
        outputs = (Path(file.name).read_text(encoding="utf-8") for file in (stdout, stderr))
        return subprocess.CompletedProcess(command, exit_code, *outputs)
