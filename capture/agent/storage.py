"""The agent's files, which only their owner can read.

Their paths and JSON keys are a released format, described in docs/agent.md.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
import unicodedata
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .client import AgentPassword
from .connection import JsonObject


@dataclass(frozen=True)
class SpooledAttempt:
    """An unacknowledged attempt, with the password that was current when it was typed."""

    path: Path
    attempt: JsonObject
    password: AgentPassword


class Spool:
    """A persistent queue. With one file per attempt, a crash or second agent corrupts no other."""

    def __init__(self, directory: Path, user: str | None = None) -> None:
        self._directory = directory
        self._user = user

    def add(self, attempt: JsonObject, password: AgentPassword) -> SpooledAttempt:
        """Write `attempt` to a new file, whose name sorts by creation time."""
        path = self._directory / f"{time.time_ns():020d}-{attempt['id']}.json"
        _write_atomically(path, json.dumps({"attempt": attempt, "password": asdict(password)}))
        return SpooledAttempt(path, attempt, password)

    def list_pending(self) -> list[SpooledAttempt]:
        """Return the pending attempts, oldest first. Quarantine any file that cannot be parsed."""
        attempts = []
        for path in sorted(self._directory.glob("*.json")):
            try:
                content = path.read_bytes()
                if self._user and not _can_belong_to({normalise_user_name(self._user)}, content):
                    continue
                record = json.loads(content)
                attempts.append(
                    SpooledAttempt(path, record["attempt"], AgentPassword(**record["password"]))
                )
            except FileNotFoundError:
                continue  # another agent has just delivered it
            except ValueError, KeyError, TypeError:
                self.quarantine_file(path)
        return attempts

    def quarantine_file(self, path: Path) -> Path:
        """Rename an undeliverable attempt's file to `*.refused`, and return the new path."""
        quarantine_path = path.with_suffix(".refused")
        with suppress(FileNotFoundError):  # another agent has already renamed it
            path.replace(quarantine_path)
        return quarantine_path

    def clear(self) -> None:
        """Delete every file in the spool, including quarantined ones."""
        for path in self._directory.iterdir():
            path.unlink(missing_ok=True)


class AgentStorage:
    """The agent's state. Each server has a subdirectory, so attempts never reach another server."""

    def __init__(self, data_directory: Path, server_address: str) -> None:
        self._directory = _ensure_private_directory(
            _ensure_private_directory(data_directory) / "agent"
        )
        self._server_directory = _ensure_private_directory(
            self._directory / _compute_digest(server_address)
        )
        self._password_path = self._server_directory / "password.json"

    def get_device_id(self) -> str:
        """Return the random device id, creating it on first use."""
        path = self._directory / "device"
        if not path.exists():
            _write_atomically(path, f"agent-{uuid.uuid4().hex}")
        return path.read_text(encoding="utf-8").strip()

    def load_password(self) -> AgentPassword | None:
        """Return the cached password, or None if the cache is missing or corrupt."""
        try:
            return AgentPassword(**json.loads(self._password_path.read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def save_password(self, password: AgentPassword) -> None:
        """Cache `password`, so that the agent can start while the server is unreachable."""
        if password != self.load_password():
            _write_atomically(self._password_path, json.dumps(asdict(password)))

    def load_device_token(self, user: str) -> str | None:
        """Return this device's token for `user`, or None if they have not enrolled on it."""
        try:
            return (self._server_directory / _get_token_file_name(user)).read_text("utf-8").strip()
        except FileNotFoundError:
            return None

    def save_device_token(self, user: str, token: str) -> None:
        """Store `token` as this device's token for `user`."""
        _write_atomically(self._server_directory / _get_token_file_name(user), token)

    def open_login_spool(self, user: str | None = None) -> Spool:
        """Return the shared spool of login attempts. With `user`, it lists only that user's."""
        return Spool(_ensure_private_directory(self._server_directory / "logins"), user)

    def open_enrolment_spool(self, user: str) -> Spool:
        """Return the spool of enrolment attempts for `user`."""
        return Spool(
            _ensure_private_directory(self._server_directory / _get_enrolment_directory_name(user))
        )


def delete_spooled_attempts(data_directory: Path, names: Iterable[str]) -> None:
    """Delete the spooled attempts and device tokens stored under any of one user's `names`."""
    normalised_names = {normalise_user_name(name) for name in names}
    for server_directory in data_directory.glob("agent/*/"):
        for name in normalised_names:
            (server_directory / _get_token_file_name(name)).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(server_directory / _get_enrolment_directory_name(name))
        for path in server_directory.glob("logins/*"):
            with suppress(FileNotFoundError):  # an agent has just delivered it
                if _can_belong_to(normalised_names, path.read_bytes()):
                    path.unlink()


def normalise_user_name(name: str) -> str:
    """Return `name` in the form in which the server compares user names."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def _can_belong_to(names: set[str], record: bytes) -> bool:
    """Return whether the spool file content `record` may belong to one of `names`."""
    try:
        return normalise_user_name(json.loads(record)["attempt"]["user"]) in names
    except ValueError, KeyError, TypeError:
        return bool(record)  # a corrupt file may be anyone's; an empty one is being written


def _get_enrolment_directory_name(user: str) -> str:
    return f"enrolment-{_compute_digest(normalise_user_name(user))}"


def _get_token_file_name(user: str) -> str:
    return f"token-{_compute_digest(normalise_user_name(user))}"


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _ensure_private_directory(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def _write_atomically(path: Path, text: str) -> None:
    """Replace `path` atomically, with the owner-only permissions of a temporary file."""
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
