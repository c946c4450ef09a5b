"""The operation that parses uploaded files of timings, with the reader of `keyatlas import`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from capture.files.errors import UnreadableFileError
from capture.files.numbers import DecimalMark
from capture.files.table import AttemptTable
from capture.files.units import TimeUnit
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.core.permissions import ADMINS, Actor, operation
from model.progress import Progress, ignore_progress
lazy from capture.files.reader import read_attempts

MAX_FILE_NAME_LENGTH = 60


@dataclass(frozen=True)
class ReadingOptions:
    """Overrides for what a file leaves ambiguous. None infers the value from the file."""

    unit: TimeUnit | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    user_column: str | None = None
    user: str | None = None


@dataclass(frozen=True)
class Upload:
    """The parsed content of uploaded files."""

    table: AttemptTable

    @property
    def summary(self) -> str:
        """A sentence with the counts of usable attempts, keys and users."""
        table = self.table
        user_count = len(set(table.user[table.usable]))
        return (
            f"Found {table.usable.sum():,} usable attempts of {table.key_count} keys, "
            f"by {user_count:,} {'person' if user_count == 1 else 'people'}."
        )


@operation(ADMINS)
def read_upload(
    context: AppContext, actor: Actor, files: Sequence[tuple[str, bytes]], options: ReadingOptions
) -> Upload:
    """Parse `files`, given as (name, content) pairs. Only `import_attempts` stores the rows."""
    with TemporaryDirectory(dir=context.data_directory.scratch) as directory:
        paths: list[Path] = []
        for name, content in files:
            path = Path(
                directory, re.sub(r"[^\w. -]", "_", name)[-MAX_FILE_NAME_LENGTH:].strip(". ")
            )
            while path.exists():
                path = Path(directory, f"{len(paths) + 1}-{path.name}")
            path.write_bytes(content)
            paths.append(path)
        # Parse in a subprocess, because a large file would delay logins.
        return Upload(
            run_in_subprocess(
                _read_files,
                paths,
                options,
                progress=ignore_progress,
                background=True,
                cancelled=context.closing,
            )
        )


def _read_files(paths: list[Path], options: ReadingOptions, progress: Progress) -> AttemptTable:
    try:
        return read_attempts(paths, **vars(options))
    except UnreadableFileError as error:
        raise InvalidInputError(error.format_message(has_user_option=True)) from error
