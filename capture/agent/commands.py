"""The agent's two commands, which `keyatlas agent` and `keyatlas-agent` both run."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from ..console import print_notice, print_result
from .client import AgentClient
from .connection import normalise_server_address
from .enrolment import enrol_user
from .errors import AgentError
from .login import log_in
from .platforms import is_wayland_session, open_keyboard
from .storage import AgentStorage
lazy from .challenge import log_in_with_challenge

_STOP_SIGNALS = {"SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"}
_CONFIRMATION_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}

# Takes the storage, the server's address, the user and the count. Returns the exit code.
type Command = Callable[[AgentStorage, str, str, int | None], int]


def run_command(
    command: Command, data_directory: Path, server: str, user: str, count: int | None
) -> int:
    """Run `command`, and return its exit code. Print an error, and return 1 for it."""
    # Exit through an exception, so that the terminal is restored and the server is notified.
    _handle_stop_signals(_exit_on_signal)
    try:
        address = normalise_server_address(server)
        return command(AgentStorage(data_directory, address), address, user, count)
    except (AgentError, OSError) as error:
        print_notice(error)
        return 1
    except KeyboardInterrupt:
        print_result("Stopped.")
        return 128 + signal.SIGINT


def run_enrolment(storage: AgentStorage, address: str, user: str, count: int | None) -> int:
    """Register this device and record one sitting, with the invitation in KEYATLAS_TOKEN."""
    keyboard = None if is_wayland_session() else open_keyboard()
    if not (token := _read_environment_token()):
        raise AgentError("Set KEYATLAS_TOKEN to your invitation link.")
    enrol_user(AgentClient(address, token), storage, keyboard, user, count, print_result, _confirm)
    return 0


def run_login(storage: AgentStorage, address: str, user: str, count: int | None) -> int:
    """Record a login with the token in KEYATLAS_TOKEN, or else this device's token for `user`."""
    keyboard = None if is_wayland_session() else open_keyboard()
    # After `enrol` the variable may still hold the invitation link, which cannot log in.
    has_invitation_link = "#" in os.environ.get("KEYATLAS_TOKEN", "")
    environment_token = "" if has_invitation_link else _read_environment_token()
    if not (token := environment_token or storage.load_device_token(user)):
        raise AgentError(
            f"This device has no token for {user}. Run `enrol` first. Set KEYATLAS_TOKEN to use a "
            "token from `keyatlas token create --role agent` instead."
        )
    client = AgentClient(address, token)
    if keyboard is None:
        if count is not None:
            raise AgentError("--count is not supported on Wayland, where a browser takes the keys.")
        return int(log_in_with_challenge(client, storage.get_device_id(), user, print_result))
    exit_code = log_in(
        client, storage, keyboard, user, count, print_result, is_token_bound=not environment_token
    )
    return int(exit_code)


def _read_environment_token() -> str:
    # An invitation link carries its token after the #.
    return os.environ.get("KEYATLAS_TOKEN", "").rpartition("#")[2].strip()


def _handle_stop_signals(
    handler: Callable[[int, FrameType | None], None] | signal.Handlers,
) -> None:
    for name in _STOP_SIGNALS & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], handler)


def _exit_on_signal(signal_number: int, frame: FrameType | None) -> None:
    # A second signal must not interrupt the report of the abandoned prompt.
    _handle_stop_signals(signal.SIG_IGN)
    if signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + signal_number)


def _confirm(question: str) -> bool:
    """Repeat `question` until it is answered with yes or no."""
    while True:
        try:
            answer = input(f"{question} [y/n]: ").strip().lower()
        except EOFError:
            raise AgentError(
                "Standard input was closed before the question was answered."
            ) from None
        if answer in _CONFIRMATION_ANSWERS:
            return _CONFIRMATION_ANSWERS[answer]
