"""`keyatlas agent login`: prompt for the password, and print the verdict."""

import itertools
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from enum import IntEnum

from ..assembler import Unscorable
from .client import AgentClient, AgentPassword
from .connection import JsonObject
from .errors import RequestRejectedError, ServerUnavailableError
from .heartbeat import send_heartbeats
from .keyboard import Keyboard
from .prompt import PasswordPrompt, PrintCallback, PromptEntry
from .storage import AgentStorage
from .terminal import suppress_terminal_input
from .uploader import SpoolUploader, build_attempt

_MAX_SESSION_RETRIES = 2  # the server's verdict on a session's third attempt is final
_CACHED_PASSWORD_TIMEOUT_S = 0.5


class LoginExitCode(IntEnum):
    """The exit codes of a finished login. 1 is an error, and 2 a usage error."""

    ACCEPTED = 0
    FLAGGED = 3
    NO_VERDICT = 4


def log_in(
    client: AgentClient,
    storage: AgentStorage,
    keyboard: Keyboard,
    user: str,
    count: int | None,
    print_message: PrintCallback,
    *,
    is_token_bound: bool = False,
) -> LoginExitCode:
    """Record login attempts for `user`, and return the most severe exit code.

    With `count=None`, run one login session with its retries. Otherwise record `count` attempts
    without a session, or attempts until interrupted if `count` is 0. If `is_token_bound`, other
    users' spooled attempts are not uploaded, because the server would reject them.
    """
    with suppress_terminal_input() as terminal:
        password, device = _fetch_password(client, storage, print_message), storage.get_device_id()
        prompt = PasswordPrompt(keyboard, terminal, password, print_message)
        uploader = SpoolUploader(
            storage.open_login_spool(user if is_token_bound else None),
            client.submit_login_attempt,
            client.fetch_password,
            print_message,
        )
        submitter = _LoginSubmitter(
            uploader, password, user, device, print_message, in_session=count is None
        )
        with send_heartbeats(client, device, lambda: uploader.pending_count > 0), uploader:
            while True:
                try:
                    with prompt.listen() as entries:
                        leading_count = None if count == 0 else (count or 1) - 1
                        for entry in itertools.islice(entries, leading_count):
                            submitter.submit_entry(entry)
                        last_entry = next(entries)
                except KeyboardInterrupt, SystemExit:
                    if count != 0:  # with count=0, an interrupt is the normal exit
                        submitter.report_abandoned_prompt()
                    raise
                submitter.submit_entry(last_entry)
                if not submitter.needs_retry:
                    return submitter.get_exit_code()


def interpret_verdict(response: JsonObject, user: str) -> tuple[LoginExitCode, str]:
    """Return the exit code and message for the final `verdict` and `reasons` in `response`."""
    if response["verdict"] == "accepted":
        return LoginExitCode.ACCEPTED, "Accepted."
    if response["verdict"] == "flagged":
        return LoginExitCode.FLAGGED, f"Flagged. This login does not look like {user}."
    reasons = ", ".join(response["reasons"]).replace("_", " ")
    verdict = f"{response['verdict']} ({reasons})" if reasons else response["verdict"]
    return LoginExitCode.NO_VERDICT, f"No verdict: {verdict}."


def _fetch_password(
    client: AgentClient, storage: AgentStorage, print_message: PrintCallback
) -> AgentPassword:
    """Return the server's password, or the cached one if the server is unavailable."""
    cached_password = storage.load_password()
    try:
        password = (
            client.fetch_password(_CACHED_PASSWORD_TIMEOUT_S)
            if cached_password
            else client.fetch_password()
        )
    except ServerUnavailableError as error:
        if cached_password is None:
            raise ServerUnavailableError(
                f"{error} The agent needs it once, to learn the password."
            ) from error
        print_message(f"{error} Attempts are kept until it answers.")
        return cached_password
    storage.save_password(password)
    return password


class _LoginSubmitter:
    """Submits entries and prints verdicts. In a session, an `uncertain` attempt gets a retry."""

    def __init__(
        self,
        uploader: SpoolUploader,
        password: AgentPassword,
        user: str,
        device: str,
        print_message: PrintCallback,
        *,
        in_session: bool,
    ) -> None:
        self._uploader = uploader
        self._password = password
        self._user = user
        self._device = device
        self._print_message = print_message
        self._session = str(uuid.uuid4()) if in_session else None
        self._remaining_retries = _MAX_SESSION_RETRIES if in_session else 0
        self._exit_codes: set[LoginExitCode] = set()

    @property
    def needs_retry(self) -> bool:
        return not self._exit_codes

    def submit_entry(self, entry: PromptEntry) -> None:
        """Submit `entry`, print the verdict, and record an exit code unless a retry follows."""
        response = self._upload_entry(entry)
        if response is None:
            cause = self._uploader.last_error or "The server did not answer in time."
            self._finish_attempt(
                LoginExitCode.NO_VERDICT, f"No verdict. {cause} The attempt is kept for later."
            )
        elif response["verdict"] == "uncertain" and self._remaining_retries:
            self._remaining_retries -= 1
            self._print_message("Uncertain. One more try will be judged together with this one.")
        else:
            self._finish_attempt(*interpret_verdict(response, self._user))

    def report_abandoned_prompt(self) -> None:
        """Send or spool an attempt with no timings. Prints nothing: the terminal may be closed."""
        with suppress(RequestRejectedError):
            self._upload_entry(PromptEntry(Unscorable("prompt_abandoned"), datetime.now(UTC)))

    def get_exit_code(self) -> LoginExitCode:
        """Return the most severe exit code recorded."""
        if LoginExitCode.FLAGGED in self._exit_codes:
            return LoginExitCode.FLAGGED
        if LoginExitCode.NO_VERDICT in self._exit_codes:
            return LoginExitCode.NO_VERDICT
        return LoginExitCode.ACCEPTED

    def _upload_entry(self, entry: PromptEntry) -> JsonObject | None:
        attempt = build_attempt(entry, self._device) | {
            "user": self._user,
            "session": self._session,
        }
        return self._uploader.upload_attempt(attempt, self._password)

    def _finish_attempt(self, exit_code: LoginExitCode, message: str) -> None:
        self._print_message(message)
        self._exit_codes.add(exit_code)
