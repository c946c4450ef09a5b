"""The sink that appends events to a JSON Lines file, for a log shipper."""

import os
import stat
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from io import FileIO
from itertools import takewhile
from pathlib import Path

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import InvalidInputError
from keyatlas.features.feeds.ocsf import FeedEvent, serialise_json
from keyatlas.features.feeds.sinks.base import DeliveryError

SUFFIX = ".jsonl"
FILE_MODE = 0o600
ROTATE_AT_BYTES = 100 * 2**20
MAX_ARCHIVE_COUNT = 9
MAX_LINE_BYTES = 2**16

# Test events are written by a different thread from the delivery worker.
_locks: dict[Path, threading.Lock] = {}


def validate_path(text: str, data_directory: DataDirectory) -> Path:
    """Return the resolved path. Raise `InvalidInputError` unless it is safe to write to.

    The required suffix stops an administrator account from writing to a script or a start-up file.
    """
    requested = Path(text.strip())
    if not (text.isprintable() and requested.is_absolute() and requested.suffix == SUFFIX):
        raise InvalidInputError(
            f"Give an absolute path that ends in {SUFFIX}, as /var/log/keyatlas{SUFFIX}."
        )
    path = Path(os.path.realpath(requested.parent), requested.name)
    if path.is_relative_to(data_directory.path.resolve()):
        raise InvalidInputError(
            "The file must lie outside the data directory, where an erased name may not stay."
        )
    return path


def create_empty_file(path: Path) -> None:
    """Create the private file now, so that an unwritable or non-empty path fails immediately."""
    try:
        with _open_file(path) as file:
            if file.seek(0, os.SEEK_END):
                raise InvalidInputError(
                    f"{path} already holds something. Move it, or name a new file."
                )
            path.chmod(FILE_MODE)
    except OSError as error:
        raise InvalidInputError(_describe_error(path, error)) from error


class FileSink:
    """Reopens the file for each write, so another program may move or truncate it at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def close(self) -> None:
        pass

    def send_events(self, events: Sequence[FeedEvent]) -> int:
        """Append and fsync all `events`, and return their count."""
        lines = "".join(f"{serialise_json(event.ocsf)}\n" for event in events).encode()
        try:
            with _locks.setdefault(self._path, threading.Lock()):
                self._rotate_if_full()
                with _open_file(self._path) as file:
                    _append(file, lines)
        except OSError as error:
            raise DeliveryError(_describe_error(self._path, error)) from error
        return len(events)

    def _rotate_if_full(self) -> None:
        with _open_file(self._path) as file:
            size = _truncate_partial_line(file)
        if size >= ROTATE_AT_BYTES:
            _rotate_files(self._path)


def _rotate_files(path: Path) -> None:
    """Rename `path` to `path.1` and shift the archives. On failure, undo every rename.

    Archives shift only as far as the first unused number, so a retry after a kill drops none.
    """
    archives = [Path(f"{path}.{number}") for number in range(1, MAX_ARCHIVE_COUNT + 1)]
    expired = Path(f"{path}.expired")
    sources = [path, *takewhile(Path.exists, archives)]
    with ExitStack() as rollback:
        for source, target in reversed(list(zip(sources, [*archives, expired], strict=False))):
            source.replace(target)
            rollback.callback(_undo_rename, source, target)
        rollback.pop_all()
    expired.unlink(missing_ok=True)


def _undo_rename(source: Path, target: Path) -> None:
    # `source` is occupied if the previous undo failed, and must not be overwritten.
    if not source.exists():
        target.replace(source)


def _open_file(path: Path) -> FileIO:
    return FileIO(path, "a+", opener=_open_own_file)


def _open_own_file(path: str, flags: int) -> int:
    """Reject a symbolic link or another user's file, either of which a shared directory permits."""
    if sys.platform == "win32":
        return os.open(path, flags, FILE_MODE)
    descriptor = os.open(path, flags | os.O_NOFOLLOW, FILE_MODE)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid():
        os.close(descriptor)
        raise OSError("it is not an ordinary file that the server's user owns")
    return descriptor


def _append(file: FileIO, lines: bytes) -> None:
    try:
        while lines:
            lines = lines[file.write(lines) :]
        os.fsync(file.fileno())
    except OSError:
        _truncate_partial_line(file)
        raise


def _truncate_partial_line(file: FileIO) -> int:
    """Remove a line left by a crash or a full disk, and return the size. Its event is resent."""
    start = file.seek(max(file.seek(0, os.SEEK_END) - MAX_LINE_BYTES, 0))
    tail = file.readall()
    size = start + tail.rfind(b"\n") + 1
    if size < start + len(tail):
        file.truncate(size)
    return size


def _describe_error(path: Path, error: OSError) -> str:
    cause = "it is a symbolic link" if os.path.islink(path) else error.strerror or error  # noqa: PTH114
    return f"{path} cannot be written: {cause}."
