"""The file that marks a data directory as a demo's, and holds the demo's progress.

It holds random user ids and counts, and no name or timing, so erasure has nothing to remove.
"""

import os
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ValidationError

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError

ID_PREFIX = "demo"


class Typist(StrEnum):
    """The ground truth of who typed an attempt, which only a demo has."""

    OWNER = "owner"
    COLLEAGUE = "colleague"
    STRANGER = "stranger"
    # Replays and scripts.
    MACHINE = "machine"


class Scoreboard(BaseModel):
    simulated: bool
    rows_left: int | None = None
    # How often each kind of typist got each verdict.
    verdicts: dict[Typist, dict[str, int]] = {}


class DemoState(BaseModel):
    """The content of the marker file. Its field names are stored."""

    # A digest of the whole data set.
    source: str
    # The user id of each person in the data, or None for a stranger. Empty until enrolment is done.
    user_ids: list[str | None] = []
    # The users who type their own passwords. Only the simulated demo has them.
    own_password_user_ids: list[str | None] = []
    rows_sent: list[int] = []
    scenes_played: int = 0
    scoreboard: Scoreboard


class DemoMarker:
    """Reads and writes the marker file. `state` is None if the data directory is not a demo's."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._file = get_marker_path(data_directory)
        self.state: DemoState | None = None
        if self._file.exists():
            try:
                self.state = DemoState.model_validate_json(self._file.read_bytes())
            except ValidationError as error:
                raise ConflictError(
                    f"{self._file} is damaged. Delete the demo's data directory to start again."
                ) from error

    def get_scoreboard(self) -> Scoreboard | None:
        """Return the demo's verdict counts, or None outside a demo."""
        return self.state.scoreboard if self.state else None

    def save(self, state: DemoState) -> None:
        """Replace the marker file atomically."""
        temporary_file = self._file.with_suffix(".draft")
        with temporary_file.open("w", encoding="utf-8") as file:
            file.write(state.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        temporary_file.replace(self._file)
        self.state = state.model_copy(deep=True)


def get_marker_path(data_directory: DataDirectory) -> Path:
    """Return the path of the marker file."""
    return data_directory.path / "keyatlas.demo.json"


def format_demo_attempt_id(typist: Typist, serial: str) -> str:
    """Return an attempt id that encodes `typist`."""
    return f"{ID_PREFIX}-{typist}-{serial}"


def parse_demo_typist(attempt_id: str | None) -> Typist | None:
    """Return the typist that `format_demo_attempt_id` encoded, or None for any other id."""
    return next((t for t in Typist if (attempt_id or "").startswith(f"{ID_PREFIX}-{t}-")), None)
