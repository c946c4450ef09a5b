"""Log in through the server's hosted challenge, where the agent cannot receive key events."""

import threading
import time
import webbrowser
from contextlib import suppress
from datetime import UTC, datetime

from ..assembler import Unscorable
from .client import AgentClient
from .connection import JsonObject
from .errors import AgentError, RequestRejectedError, ServerUnavailableError
from .login import LoginExitCode, interpret_verdict
from .prompt import PrintCallback, PromptEntry
from .uploader import build_attempt

POLL_INTERVAL_S = 1.0
MAX_POLL_FAILURE_COUNT = 30


def log_in_with_challenge(
    client: AgentClient, device: str, user: str, print_message: PrintCallback
) -> LoginExitCode:
    """Open a challenge for `user` in the default browser, and return its exit code."""
    try:
        challenge = client.create_challenge(user)
    except ServerUnavailableError as error:
        print_message(f"No verdict. {error}")
        return LoginExitCode.NO_VERDICT
    result = None
    try:
        # The browser must open nothing but the configured server, whatever `url` holds.
        url = f"{client.address}/challenge/{challenge['url'].rpartition('/challenge/')[2]}"
        print_message(f"Type the password in your browser: {url}")
        # A command in $BROWSER blocks until the browser exits.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        result = _wait_for_result(client, challenge["id"])
    finally:
        if result is None:
            _report_abandoned_challenge(client, device, user)
    if result is None:
        print_message("No verdict. The challenge expired, or the server stopped responding.")
        return LoginExitCode.NO_VERDICT
    exit_code, message = interpret_verdict(result, user)
    print_message(message)
    return exit_code


def _wait_for_result(client: AgentClient, challenge_id: str) -> JsonObject | None:
    """Return the completed challenge, or None after its expiry or `MAX_POLL_FAILURE_COUNT`."""
    failure_count = 0
    while failure_count < MAX_POLL_FAILURE_COUNT:
        try:
            challenge = client.fetch_challenge(challenge_id)
        except ServerUnavailableError:
            failure_count += 1
        except RequestRejectedError as error:
            if error.status == 404:  # the server deletes expired challenges
                return None
            raise
        else:
            if challenge["state"] != "pending":
                return challenge if challenge["state"] == "completed" else None
            failure_count = 0
        time.sleep(POLL_INTERVAL_S)
    return None


def _report_abandoned_challenge(client: AgentClient, device: str, user: str) -> None:
    entry = PromptEntry(Unscorable("prompt_abandoned"), datetime.now(UTC))
    with suppress(AgentError):
        client.submit_login_attempt(build_attempt(entry, device) | {"user": user})
