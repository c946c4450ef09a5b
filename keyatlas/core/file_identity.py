"""Lets a command check that a path means the same to the server as to itself."""

from pathlib import Path

from keyatlas.core.context import AppContext
from keyatlas.core.permissions import OWNERS, Actor, operation


def get_file_identity(path: str) -> tuple[int, int] | None:
    """Return the device and inode of `path`, or None if this process cannot reach it."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


@operation(OWNERS)
def get_server_file_identity(
    context: AppContext, actor: Actor, path: str
) -> tuple[int, int] | None:
    """Return `get_file_identity(path)` as seen by the process that holds the data directory."""
    return get_file_identity(path)
