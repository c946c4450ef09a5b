"""Writes a backup file in the calling process.

The server only supplies the bytes, because a sandboxed server sees another file system: under
systemd's `PrivateTmp`, a file that it writes in /tmp exists for nobody else.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from keyatlas.core.client import Client
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.features.privacy.service.backup import stream_backup

PARTIAL_SUFFIX = ".keyatlas-partial"
# Each running backup has a marker in the data directory, which holds the path of its partial file.
_MARKER_PREFIX = "keyatlas.backup-"


def write_backup(client: Client, data_directory: DataDirectory, target: Path) -> None:
    """Write a backup of `data_directory` to `target`, which appears only once it is complete."""
    target = target.resolve()
    if target.exists():
        raise ConflictError(f"{target} exists already. Name a new file.")
    if target.is_relative_to(data_directory.path.resolve()):
        raise ConflictError(
            f"{target} is inside the data directory, and would be lost along with it."
        )
    with _create_partial_file(data_directory, target.parent) as partial_file:
        with partial_file.open("wb") as file:
            client.run(stream_backup, write=file.write)
            file.flush()
            os.fsync(file.fileno())
        partial_file.replace(target)


def remove_abandoned_backups(data_directory: DataDirectory) -> None:
    """Delete the partial files of killed backups, in whichever directory they are."""
    for marker in data_directory.path.glob(f"{_MARKER_PREFIX}*.path"):
        lock_file = marker.with_suffix(".lock")
        # filelock's Timeout is an OSError. It means that the backup is still running.
        with suppress(OSError):
            with FileLock(lock_file, mode=0o600, blocking=False):
                partial_file = Path(os.fsdecode(marker.read_bytes()))
                if partial_file.suffix == PARTIAL_SUFFIX:
                    partial_file.unlink(missing_ok=True)
                marker.unlink()
            lock_file.unlink(missing_ok=True)


@contextmanager
def _create_partial_file(data_directory: DataDirectory, output_directory: Path) -> Iterator[Path]:
    remove_abandoned_backups(data_directory)
    run_id = secrets.token_hex(8)
    marker = data_directory.path / f"{_MARKER_PREFIX}{run_id}.path"
    partial_file = output_directory / f"backup-{run_id}{PARTIAL_SUFFIX}"
    try:
        with FileLock(marker.with_suffix(".lock"), mode=0o600):
            marker.touch(0o600)
            marker.write_bytes(os.fsencode(partial_file))
            partial_file.touch(0o600, exist_ok=False)
            yield partial_file
    finally:
        remove_abandoned_backups(data_directory)
