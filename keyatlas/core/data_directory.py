"""The directory that holds all of a deployment's state, and its exclusive lock."""

import os
from dataclasses import dataclass
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock, Timeout

from capture.data_path import HOME_VARIABLE as HOME_VARIABLE
from capture.data_path import get_default_data_path as get_default_data_path
from keyatlas.core.errors import KeyatlasError

DATABASE_URL_VARIABLE = "KEYATLAS_DATABASE_URL"
PRIVATE_DIRECTORY_MODE = 0o700
_OWN_ENTRIES = ("keyatlas", "models", "agent")


def set_private_umask() -> None:
    """Make the files that this process creates accessible to their owner only."""
    os.umask(0o077)


@dataclass(frozen=True)
class DataDirectory:
    """The paths in a data directory. docs/architecture.md describes each entry."""

    path: Path

    @property
    def database(self) -> Path:
        """The DuckDB file."""
        return self.path / "keyatlas.duckdb"

    @property
    def database_url_file(self) -> Path:
        """The file with the URL of the PostgreSQL database that replaces the DuckDB file."""
        return self.path / "keyatlas.database-url"

    @property
    def has_database(self) -> bool:
        """Whether there is a DuckDB file or a database URL."""
        return self.database.exists() or self.database_url_file.exists()

    @property
    def models(self) -> Path:
        """The directory with a subdirectory for each model."""
        return self.path / "models"

    @property
    def scratch(self) -> Path:
        """The directory for temporary files, emptied whenever the database is opened."""
        return self.path / "keyatlas.scratch"

    @property
    def rpc_file(self) -> Path:
        """The file with the running server's URL, RPC port and key."""
        return self.path / "keyatlas.channel"

    @property
    def rewrite_marker(self) -> Path:
        """A file that exists while the database file may still contain expired rows."""
        return self.path / "keyatlas.rewrite-due"

    @property
    def erasure_ledger(self) -> Path:
        """The file of `keyatlas.core.ledger`, outside the database to outlive a restore."""
        return self.path / "keyatlas.erased"

    @property
    def assessment_file(self) -> Path:
        """The file with the Model page's latest measurement."""
        return self.path / "keyatlas.assessment.json"

    def create(self) -> None:
        """Create the directory if necessary, and restrict it to its owner."""
        # DuckDB reads it as the start of a URL's query, and puts its log in another directory.
        # The anchor is left out because a Windows long path has one in its prefix.
        if any("?" in part for part in self.path.resolve().parts[1:]):
            raise KeyatlasError(
                f"{self.path.resolve()} cannot be used as the data directory: the database does "
                "not support '?' in its path. Rename it, or name another with --home."
            )
        try:
            self.path.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            # A shared directory, such as /tmp, keeps its permissions.
            if all(entry.name.startswith(_OWN_ENTRIES) for entry in self.path.iterdir()):
                self.path.chmod(PRIVATE_DIRECTORY_MODE)
            self.models.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        except OSError as error:
            raise KeyatlasError(
                f"{self.path} cannot be used as the data directory: {error.strerror}."
            ) from error

    def read_database_url(self) -> str | None:
        """Return the URL of the PostgreSQL database, or None if the directory uses DuckDB."""
        file = self.database_url_file
        return file.read_text(encoding="utf-8").strip() if file.exists() else None

    def save_database_url(self, url: str) -> None:
        """Make the directory use the PostgreSQL database at `url`, unless it has a DuckDB file.

        It is stored so that a later command without the variable cannot start an empty database.
        """
        if self.database.exists():
            raise KeyatlasError(
                f"{DATABASE_URL_VARIABLE} is set, but {self.path} holds a DuckDB database. To move "
                "it, run `keyatlas backup` without the variable, then `keyatlas restore` with it "
                "and a new --home."
            )
        if url != self.read_database_url():
            self.create()
            temporary_file = self.database_url_file.with_suffix(f".{os.getpid()}")
            temporary_file.touch(0o600)
            temporary_file.write_text(url, encoding="utf-8")
            temporary_file.replace(self.database_url_file)

    def try_lock(self) -> BaseFileLock | None:
        """Return the acquired lock, or None if it is held. A killed process releases it too."""
        self.create()
        lock = FileLock(self.path / "keyatlas.lock", mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        # The lock was free, so the server that wrote this file has exited.
        self.rpc_file.unlink(missing_ok=True)
        return lock
