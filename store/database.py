"""The interface of a database engine: snapshot reads from any thread, and one write at a time.

Queries are written once, in SQL that DuckDB and PostgreSQL both accept. Placeholders are `?` or
`$1`, and `IN ?` takes a list.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from store.errors import StoreError

BATCH_ROWS = 50_000


class Result(Protocol):
    """The rows of a query. They are valid until the cursor's next statement."""

    def fetchone(self) -> tuple[Any, ...] | None: ...
    def fetchmany(self, size: int, /) -> list[Any]: ...
    def fetchall(self) -> list[Any]: ...


class Cursor(Protocol):
    """One transaction."""

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Result:
        """Run one statement."""

    def modify_rows(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        """Run an UPDATE or DELETE, and return the number of rows that it affected."""

    def insert_rows(
        self, table: str, columns: tuple[str, ...], rows: Iterable[tuple[Any, ...]]
    ) -> None:
        """Insert `rows` through the engine's bulk interface."""

    def fetch_columns(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """Return the result as a `pyarrow.RecordBatchReader`, in batches of `BATCH_ROWS`."""


class Lock(Protocol):
    """A reentrant lock, with the interface of `threading.RLock`."""

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool: ...
    def release(self) -> None: ...
    def __enter__(self) -> bool: ...
    def __exit__(self, error_type: Any, error: Any, traceback: Any, /) -> None: ...


class SharedLock(Lock, Protocol):
    """A `Lock` that an outage can take from its holder."""

    def is_held(self) -> bool:
        """Return whether this process still holds the lock."""


class Database(ABC):
    """An open database, migrated to the current format.

    Attributes:
        write_lock: excludes all other writers. Hold it to make reads and writes atomic together.
        failed_write_count: a failed write may still have been committed, so when this rises the
            callers' caches may be stale.
        is_failing: set by a failed write, and cleared by `check_writable`.
        clock_offset: the database's clock minus this host's, as of the latest `write`.
    """

    def __init__(self) -> None:
        self.write_lock: Lock = threading.RLock()
        self.failed_write_count = 0
        self.is_failing = False
        self.clock_offset = timedelta()

    @abstractmethod
    def close(self) -> None:
        """Wait for a running write, then close the database."""

    @abstractmethod
    def read(self) -> AbstractContextManager[Cursor]:
        """Yield a cursor on one snapshot. Starting a write while holding it can deadlock."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Cursor]:
        """Yield a cursor in a transaction that is durable on exit, or else rolled back."""

    @abstractmethod
    def create_lock(self, name: str) -> Lock:
        """Return a lock that excludes other threads, and other processes' locks of that `name`."""

    @abstractmethod
    def export_snapshot(self, target: Path) -> None:
        """Write one snapshot of the live rows, and no deleted ones, to a new DuckDB file."""

    @abstractmethod
    def purge_deleted(self, scratch: Path) -> None:
        """Remove deleted rows from storage. `scratch` is a directory for temporary files."""

    @abstractmethod
    def trim_cache(self) -> None:
        """Release memory that the engine holds in this process."""

    def check_writable(self) -> None:
        """Clear `is_failing` if a test write succeeds."""
        with suppress(StoreError):
            with self.write() as cursor:
                cursor.execute("""
                    INSERT INTO counters VALUES ('write_check', 0)
                    ON CONFLICT (name) DO UPDATE SET last_seq = 0
                """)
            self.is_failing = False


class SharedDatabase(Database):
    """A database that other processes write to. Acquiring a lock can raise `StoreError`.

    Attributes:
        process_id: identifies this process in `list_other_processes`.
        local_write_lock: the part of `write_lock` that excludes this process's other threads.
        is_writing: whether `write_lock` is held, and its call of `on_acquire` has returned.
        on_acquire: called after the outermost acquisition of `write_lock` or a named lock.
        on_release: called before the outermost release of `write_lock`.
    """

    process_id: str
    local_write_lock: Lock

    def __init__(self) -> None:
        super().__init__()
        self.is_writing = False
        self.on_acquire: Callable[[], None] = lambda: None
        self.on_release: Callable[[], None] = lambda: None

    @abstractmethod
    def create_lock(self, name: str) -> SharedLock: ...

    @abstractmethod
    def write_independently(self, lock_name: str) -> AbstractContextManager[Cursor]:
        """Yield a transaction under the lock `lock_name` alone, for a table outside snapshots."""

    @abstractmethod
    def list_other_processes(self) -> set[str]:
        """Return the `process_id` of every other process that is connected."""

    @abstractmethod
    def import_snapshot(self, cursor: Cursor, source_path: Path) -> None:
        """Replace all data with that of a DuckDB file, within the write transaction `cursor`."""
