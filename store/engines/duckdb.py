"""The default engine: one DuckDB file, which one process opens."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from store.database import BATCH_ROWS, Cursor, Database, Lock
from store.errors import StoreError
from store.migrate import migrate

Connection = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "2GB"
CACHE_BYTES = 64 << 20

_SERVER_SETTINGS_SQL = """
    -- Reserve one core for logins.
    SET threads = greatest(1, current_setting('threads') - 1);
    -- Merging row groups at a checkpoint would stop logins for seconds. A rewrite merges them too.
    SET max_vacuum_tasks = 0;
    -- Return the memory that a large query freed to the operating system.
    SET allocator_background_threads = true;
"""


class DuckDbCursor:
    """A `Cursor` on one DuckDB connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # Cached, because creating an appender adds half to the cost of inserting a few rows.
        self._appenders: dict[tuple[str, tuple[str, ...]], duckdb.Appender] = {}

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Connection:
        return self.connection.execute(query, parameters)

    def modify_rows(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        [(row_count,)] = self.connection.execute(statement, parameters).fetchall()
        return int(row_count)

    def insert_rows(
        self, table: str, columns: tuple[str, ...], rows: Iterable[tuple[Any, ...]]
    ) -> None:
        # Removed from the cache during use, so that a failure discards its buffered rows.
        appender = self._appenders.pop((table, columns), None)
        appender = appender or self.connection.appender(table, columns=list(columns))
        appender.append_rows(rows)
        appender.flush()
        self._appenders[table, columns] = appender

    def fetch_columns(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        return self.connection.sql(query, params=parameters).to_arrow_reader(BATCH_ROWS)


class DuckDbDatabase(Database):
    """A DuckDB file, migrated on opening. `serving` applies the settings for a server."""

    def __init__(self, path: Path, *, serving: bool = False) -> None:
        super().__init__()
        self.path = path
        self._serving = serving
        self._cursor_condition = threading.Condition()
        self._cursor_counts: Counter[int] = Counter()
        self._pending_pause_count = 0
        self._must_reopen = False
        self._connection = _connect(path, serving=self._serving)
        # Reused between writes, together with its appenders.
        self._idle_writer: DuckDbCursor | None = None

    def close(self) -> None:
        """Wait for open cursors, then close the connection."""
        with self._pause_cursors():
            self._connection.close()

    @contextmanager
    def read(self) -> Iterator[Cursor]:
        with self._open_cursor() as cursor:
            cursor.begin()
            yield DuckDbCursor(cursor)

    @contextmanager
    def write(self) -> Iterator[Cursor]:
        with self.write_lock:
            try:
                if self._must_reopen:
                    self._reopen()
                with self._track_cursor(), ExitStack() as rollback:
                    cursor = self._idle_writer or DuckDbCursor(self._connection.cursor())
                    self._idle_writer = None
                    rollback.enter_context(cursor.connection).begin()
                    yield cursor
                    cursor.connection.commit()
                    rollback.pop_all()
                    self._idle_writer = cursor
            except StoreError:
                self.failed_write_count += 1
                self.is_failing = True
                raise

    def create_lock(self, name: str) -> Lock:
        """Return a thread lock, as no other process can open the file."""
        return threading.RLock()

    def trim_cache(self, kept_bytes: int = CACHE_BYTES) -> None:
        """Evict cached table blocks down to `kept_bytes`, unless a cursor is open.

        DuckDB caches every block until it reaches its memory limit, so the limit is lowered
        briefly. That could fail a running query.
        """
        with self.write_lock, self._cursor_condition:
            if self._cursor_counts.total() or self.is_failing:
                return
            with self._open_cursor() as cursor:
                query = "SELECT tag, memory_usage_bytes FROM duckdb_memory()"
                bytes_by_tag = dict(cursor.execute(query).fetchall())
                if (excess := bytes_by_tag["BASE_TABLE"] - kept_bytes) > 0:
                    try:
                        cursor.execute(
                            f"SET memory_limit = '{sum(bytes_by_tag.values()) - excess}B'"
                        )
                    finally:
                        cursor.execute(f"SET memory_limit = '{MEMORY_LIMIT}'")

    def export_snapshot(self, target: Path) -> None:
        _require_supported_path(target)
        quoted = str(target).replace("'", "''")
        with self._open_cursor() as cursor:
            [(name,)] = cursor.execute("SELECT current_database()").fetchall()
            cursor.execute(f"ATTACH '{quoted}' AS duplicate")
            try:
                cursor.execute(f'COPY FROM DATABASE "{name}" TO duplicate')
            finally:
                cursor.execute("DETACH duplicate")

    def purge_deleted(self, scratch: Path) -> None:
        """Replace the file with a copy made in `scratch`, to remove the bytes of deleted rows."""
        copy_path = scratch / self.path.name
        with self.write_lock:
            for leftover in scratch.glob(f"{copy_path.name}*"):
                leftover.unlink()
            with self._open_cursor() as cursor:
                cursor.execute("RESET threads")  # logins wait for the copy, so use every core
            self.export_snapshot(copy_path)
            with self._pause_cursors():
                # The write-ahead log must not outlive its database file.
                with self._open_cursor() as cursor:
                    cursor.execute("CHECKPOINT")
                self._reopen(lambda: copy_path.replace(self.path))

    def _reopen(self, while_closed: Callable[[], object] = lambda: None) -> None:
        with self._pause_cursors():
            self._must_reopen, self._idle_writer = True, None
            self._connection.close()
            try:
                while_closed()
            finally:
                self._connection = _connect(self.path, serving=self._serving)
                self._must_reopen = False

    @contextmanager
    def _pause_cursors(self) -> Iterator[None]:
        with self.write_lock, self._cursor_condition:
            self._pending_pause_count += 1
            try:
                self._cursor_condition.wait_for(lambda: not self._cursor_counts.total())
            finally:
                self._pending_pause_count -= 1
                self._cursor_condition.notify_all()
            yield

    @contextmanager
    def _open_cursor(self) -> Iterator[Connection]:
        with self._track_cursor(), self._connection.cursor() as cursor:
            yield cursor

    @contextmanager
    def _track_cursor(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._cursor_condition:
            # Overlapping reads would starve a pending pause, which blocks logins.
            self._cursor_condition.wait_for(
                lambda: not self._pending_pause_count or self._cursor_counts[thread]
            )
            self._cursor_counts[thread] += 1
        try:
            yield
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            # DuckDB refuses all work after a fatal error, such as a full disk at a checkpoint.
            self._must_reopen |= isinstance(error, duckdb.FatalException)
            raise StoreError(f"The database could not be used: {error}") from error
        finally:
            with self._cursor_condition:
                self._cursor_counts -= Counter([thread])
                self._cursor_condition.notify_all()


def _require_supported_path(path: Path) -> None:
    """Reject `?`, which DuckDB parses as a query string, misplacing its write-ahead log."""
    resolved = path.resolve()
    # On Windows the anchor of an extended-length path contains one, which DuckDB allows for.
    if "?" in str(resolved).removeprefix(resolved.anchor):
        raise StoreError(
            f"A database cannot be stored in {resolved.parent}, because DuckDB does not support "
            "'?' in a path. Choose a directory without one."
        )


def _connect(path: Path, *, serving: bool) -> Connection:
    _require_supported_path(path)
    try:
        connection = duckdb.connect(
            path, config={"autoinstall_known_extensions": False, "memory_limit": MEMORY_LIMIT}
        )
    except duckdb.Error as error:
        raise StoreError(f"The database {path} could not be opened: {error}") from error
    try:
        connection.execute("SET GLOBAL TimeZone = 'UTC'")
        migrate(connection)
        if serving:
            connection.execute(_SERVER_SETTINGS_SQL)
    except BaseException:
        connection.close()
        raise
    return connection
