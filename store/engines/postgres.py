"""The engine for several servers: one PostgreSQL database, with one writer at a time.

The audit chain and every cursor need gap-free numbers in commit order. So writers take one advisory
lock, and write on the connection that holds it: a writer that has lost the lock cannot commit.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from store.database import Cursor, SharedDatabase
from store.engines.duckdb import DuckDbDatabase
from store.engines.postgres_connections import (
    APPLICATION_NAME_PREFIX,
    ConnectionPool,
    PostgresCursor,
)
from store.engines.postgres_locks import AdvisoryLock, compute_lock_key
from store.errors import StoreError, UnsupportedTextError
from store.migrate import check_format_version, read_pending_migrations

COPY_BATCH_ROWS = 5000
SCHEMA_SCRIPT = Path(__file__).with_name("postgres_schema.sql")

_SCHEMA_TRANSLATIONS = {
    r"\bDOUBLE\b": "FLOAT8",
    r"\bBLOB\b": "BYTEA",
    r"\buuid\(\)": "gen_random_uuid()",
}


class PostgresDatabase(SharedDatabase):
    """The PostgreSQL database at `url`, migrated on opening."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._pool = ConnectionPool(url, self._count_lost_connection)
        self.process_id = self._pool.application_name
        self._write_lock = self.write_lock = AdvisoryLock(
            self._pool, "write", self._begin_writing, self._end_writing, queued=True
        )
        self.local_write_lock = self._write_lock.local
        try:
            self._migrate()
        except BaseException:
            self._pool.close()
            raise

    def close(self) -> None:
        with self.local_write_lock:
            self._pool.close()

    @contextmanager
    def read(self) -> Iterator[Cursor]:
        with self._open_transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as cursor:
            yield cursor

    @contextmanager
    def write(self) -> Iterator[Cursor]:
        try:
            with self._open_write_transaction() as cursor:
                query = "SELECT max(version), clock_timestamp() FROM format"
                [(version, database_time)] = cursor.execute(query).fetchall()
                self.clock_offset = database_time - datetime.now(UTC)
                # A newer server may have migrated the database since this one opened it.
                check_format_version(version)
                yield cursor
        except UnsupportedTextError:
            raise
        except StoreError:
            self.failed_write_count += 1
            self.is_failing = True
            raise

    @contextmanager
    def write_independently(self, lock_name: str) -> Iterator[Cursor]:
        begin = f"BEGIN; SELECT pg_advisory_xact_lock({compute_lock_key(lock_name)})"
        with self._open_transaction(begin) as cursor:
            yield cursor

    def create_lock(self, name: str) -> AdvisoryLock:
        return AdvisoryLock(self._pool, name, lambda: self.on_acquire())

    def list_other_processes(self) -> set[str]:
        query = """
            SELECT DISTINCT application_name FROM pg_stat_activity
            WHERE datname = current_database() AND starts_with(application_name, ?)
        """
        with self.read() as cursor:
            rows = cursor.execute(query, [APPLICATION_NAME_PREFIX]).fetchall()
        return {name for (name,) in rows} - {self.process_id}

    def export_snapshot(self, target: Path) -> None:
        with closing(DuckDbDatabase(target)) as snapshot, self.read() as source:
            for table, columns in _list_data_tables(snapshot).items():
                with snapshot.write() as destination:
                    destination.execute(f"DELETE FROM {table}")
                source.execute(f"DECLARE export CURSOR FOR {_build_copy_query(table, columns)}")
                while rows := source.execute(f"FETCH {COPY_BATCH_ROWS} FROM export").fetchall():
                    with snapshot.write() as destination:
                        destination.insert_rows(table, columns, rows)
                source.execute("CLOSE export")

    def import_snapshot(self, cursor: Cursor, source_path: Path) -> None:
        with closing(DuckDbDatabase(source_path)) as snapshot:
            for table, columns in _list_data_tables(snapshot).items():
                cursor.execute(f"TRUNCATE {table}")
                with snapshot.read() as source:
                    result = source.execute(_build_copy_query(table, columns))
                    while rows := result.fetchmany(COPY_BATCH_ROWS):
                        cursor.insert_rows(table, columns, rows)
                cursor.execute(f"ANALYZE {table}")

    def purge_deleted(self, scratch: Path) -> None:
        """Free the space of deleted rows, and resample the statistics, which can hold a name.

        `VACUUM FULL` would also drop their bytes, but it blocks logins on every server.
        """
        query = """
            SELECT string_agg(quote_ident(tablename), ', ') FROM pg_tables
            WHERE schemaname = current_schema()
        """
        with self._pool.translate_errors():
            connection, result = self._pool.acquire(query)
            with closing(connection):
                connection.execute(f"VACUUM (ANALYZE) {result.fetchall()[0][0]}".encode())

    def trim_cache(self) -> None:
        """Do nothing: PostgreSQL's cache is in its own processes."""

    def _migrate(self) -> None:
        with self._open_write_transaction() as cursor:
            query = "SELECT current_setting('server_encoding') = 'UTF8' AND lower('É') = 'é'"
            if cursor.execute(query).fetchone() != (True,):
                raise StoreError(
                    f"The {self._pool.description} cannot match non-ASCII names in any letter "
                    "case. Create it with ENCODING 'UTF8' and LOCALE 'C.UTF-8'."
                )
            if scripts := read_pending_migrations(cursor):
                for script in [*scripts, SCHEMA_SCRIPT.read_text(encoding="utf-8")]:
                    cursor.connection.execute(_translate_schema(script).encode())

    @contextmanager
    def _open_write_transaction(self) -> Iterator[PostgresCursor]:
        with self._write_lock, self._pool.translate_errors():
            connection = self._write_lock.connection
            assert connection is not None
            with connection.transaction():
                yield PostgresCursor(connection)

    @contextmanager
    def _open_transaction(self, begin_statement: str) -> Iterator[Cursor]:
        with self._pool.translate_errors():
            connection, _ = self._pool.acquire(begin_statement)
            try:
                yield PostgresCursor(connection)
                connection.commit()
            finally:
                with suppress(psycopg.Error):
                    connection.rollback()
                (self._pool.discard if connection.closed else self._pool.release)(connection)

    def _begin_writing(self) -> None:
        self.on_acquire()
        self.is_writing = True

    def _end_writing(self) -> None:
        self.is_writing = False
        self.on_release()

    def _count_lost_connection(self) -> None:
        # The database may have come back from a replica or a backup, without its latest commits.
        self.failed_write_count += 1


def _translate_schema(script: str) -> str:
    for pattern, replacement in _SCHEMA_TRANSLATIONS.items():
        script = re.sub(pattern, replacement, script)
    return script


def _list_data_tables(snapshot: DuckDbDatabase) -> dict[str, tuple[str, ...]]:
    """Return the column names of each table that the migrations create."""
    query = """
        SELECT table_name, array_agg(column_name ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_name != 'format' GROUP BY table_name
    """
    with snapshot.read() as cursor:
        return {table: tuple(columns) for table, columns in cursor.execute(query).fetchall()}


def _build_copy_query(table: str, columns: tuple[str, ...]) -> str:
    order = "ORDER BY seq" if "seq" in columns else ""
    return f"SELECT {', '.join(columns)} FROM {table} {order}"
