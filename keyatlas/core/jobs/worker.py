"""Runs heavy work in a subprocess, so that it can neither slow logins nor crash the server."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, cast

from keyatlas.core.errors import UnavailableError
from keyatlas.core.jobs.protocol import (
    Message,
    create_remote_callback,
    execute_call,
    receive_result,
)
from keyatlas.core.jobs.thread_limits import limit_native_threads
from model.progress import Progress

# Beside a busy process on the same core, a job gets 34% of it. At 19 it would get 1.4%.
BACKGROUND_NICENESS = 3
HEARTBEAT_INTERVAL_S = 0.2
CANCEL_POLL_INTERVAL_S = 0.5


def run_in_subprocess[Result](
    job: Callable[..., Result],
    *arguments: Any,
    progress: Progress,
    background: bool,
    cancelled: threading.Event,
) -> Result:
    """Call the importable function `job(*arguments, progress=...)` and return its result.

    `background` lowers the worker's priority. Setting `cancelled` kills it. Raises
    `UnavailableError` if it exits without a result.
    """
    environment = dict(os.environ)
    limit_native_threads(environment)
    # -P keeps a directory named `model` in the working directory from shadowing the package.
    command = [sys.executable, "-P", "-m", __name__, *["--background"] * background]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as process:
        assert process.stdin
        threading.Thread(target=_kill_on_cancel, args=(cancelled, process), daemon=True).start()
        try:
            messages = _exchange_messages(process, (job, arguments))
            callbacks: dict[str, Callable[..., None]] = {
                "progress": progress,
                "heartbeat": lambda: None,
            }
            return cast(Result, receive_result(messages, callbacks))
        finally:
            process.kill()
            with suppress(BrokenPipeError):
                process.stdin.close()


def _exchange_messages(process: subprocess.Popen[bytes], request: object) -> Iterator[Message]:
    assert process.stdin and process.stdout
    try:
        # The highest protocol writes arrays without copying them first.
        pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
        process.stdin.flush()
        while True:
            yield pickle.load(process.stdout)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
        raise UnavailableError(
            f"The worker process ended early, with code {process.wait()}. Nothing was changed."
        ) from error


def _kill_on_cancel(cancelled: threading.Event, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        if cancelled.wait(CANCEL_POLL_INTERVAL_S):
            process.kill()
            return


def _run_worker() -> None:
    if "--background" in sys.argv and sys.platform != "win32":
        os.nice(BACKGROUND_NICENESS)
    # Redirect standard output, so that what a library prints cannot corrupt the messages.
    pipe, pipe_lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def send(message: Message) -> None:
        with pipe_lock:
            pickle.dump(message, pipe)
            pipe.flush()

    def exit_with_parent() -> None:
        # Writing to the pipe fails once the parent has exited.
        send_heartbeat = create_remote_callback(send, "heartbeat")
        with suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_INTERVAL_S)
                send_heartbeat()
        os._exit(1)

    job, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    progress = create_remote_callback(send, "progress")
    with suppress(BrokenPipeError):
        send(execute_call(lambda: job(*arguments, progress=progress)))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _run_worker()
