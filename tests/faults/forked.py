"""Runs the real command, and kills it at a chosen point."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

import httpx

from tests.support.deployment import wait_until
from tests.support.forked_command import ForkedCommand


def _patch_to_kill_after_call(function, call_number):
    """Make the process send itself SIGKILL when call `call_number` to `function` returns."""
    calls = count(1)

    def call_then_kill(*args, **kwargs):
        result = function(*args, **kwargs)
        if next(calls) == call_number:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(sys.modules[function.__module__], function.__name__, call_then_kill)


@contextmanager
def run_then_kill(deployment, *arguments, kill_after_call=None):
    """Yield the command's process, and send it SIGKILL when the block ends.

    With `kill_after_call=(function, call_number)` it is killed at exactly that point instead.
    """
    prepare = partial(_patch_to_kill_after_call, *kill_after_call) if kill_after_call else None
    process = ForkedCommand(deployment.build_command(*arguments), prepare=prepare)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until_healthy(client, process):
    def is_healthy():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return client.get("/api/v1/health").is_success

    wait_until(is_healthy)
