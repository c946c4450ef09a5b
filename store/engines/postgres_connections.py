"""Connections to PostgreSQL: their settings, the translation of queries, and of errors."""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
import pyarrow as pa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from store.database import BATCH_ROWS
from store.errors import StoreError, UnsupportedTextError

type Connection = psycopg.Connection[tuple[Any, ...]]

APPLICATION_NAME_PREFIX = "keyatlas "
MAX_IDLE_CONNECTIONS = 8

# The URL may override these. They detect a lost host in about five seconds.
_DEFAULT_PARAMETERS = {
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
    "target_session_attrs": "read-write",
}
_SESSION_SETTINGS_SQL = """
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '60s';
    -- Release the locks of a server whose host is lost.
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 5000;
    -- An acknowledged attempt must be durable.
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_UNAVAILABLE_ERRORS = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    errors.ReadOnlySqlTransaction,
    errors.IdleInTransactionSessionTimeout,
)
_ARROW_TYPES = {
    "bool": pa.bool_(),
    "bytea": pa.binary(),
    "float8": pa.float64(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "text": pa.string(),
    "timestamptz": pa.timestamp("us", "UTC"),
    "varchar": pa.string(),
}


@lru_cache(1024)
def translate_query(query: str) -> str:
    """Return `query` with `?` placeholders numbered, and `IN` a list parameter as `ANY`."""
    numbers = count(1)
    numbered = re.sub(
        r"'[^']*'|\?", lambda match: f"${next(numbers)}" if match[0] == "?" else match[0], query
    )
    return re.sub(
        r"\b(NOT\s+)?IN\s+(\$\d+(?:::\w+\[\])?)",
        lambda match: f"!= ALL({match[2]})" if match[1] else f"= ANY({match[2]})",
        numbered,
    )


class PostgresCursor:
    """A `Cursor` on one PostgreSQL connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> psycopg.Cursor[Any]:
        return self.connection.execute(translate_query(query).encode(), parameters or None)

    def modify_rows(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        return self.execute(statement, parameters).rowcount

    def insert_rows(
        self, table: str, columns: tuple[str, ...], rows: Iterable[tuple[Any, ...]]
    ) -> None:
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        with self.connection.cursor().copy(statement.encode()) as copy:
            for row in rows:
                copy.write_row(row)

    def fetch_columns(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        result = self.execute(query, parameters)
        types = self.connection.adapters.types
        schema = pa.schema(
            (column.name, _ARROW_TYPES[types[column.type_code].name])
            for column in result.description or ()
        )
        batches = (
            pa.record_batch(list(zip(*rows, strict=True)), schema)
            for rows in iter(lambda: result.fetchmany(BATCH_ROWS), [])
        )
        return pa.RecordBatchReader.from_batches(schema, batches)


class ConnectionPool:
    """Reuses connections to `url`. Unlike `psycopg_pool`, it fails at once during an outage.

    Attributes:
        application_name: identifies this pool's connections in `pg_stat_activity`.
        description: the database's name and address, without credentials.
    """

    def __init__(self, url: str, on_connection_lost: Callable[[], None]) -> None:
        self.application_name = APPLICATION_NAME_PREFIX + secrets.token_hex(8)
        self._parameters = _DEFAULT_PARAMETERS | _parse_url(url)
        self._parameters |= {"application_name": self.application_name, "client_encoding": "UTF8"}
        self.description = "PostgreSQL database {!r} on {}".format(
            self._parameters.get("dbname", ""), self._parameters.get("host", "the local socket")
        )
        self._on_connection_lost = on_connection_lost
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._is_closed = False

    def acquire(self, statement: str) -> tuple[Connection, psycopg.Cursor[Any]]:
        """Return a connection, and the result of `statement`, which also tests the connection."""
        with self._lock:
            if self._is_closed:
                raise StoreError(f"The {self.description} is closed.")
            idle = self._idle.pop() if self._idle else None
        connection = idle or self._connect()
        try:
            return connection, connection.execute(statement.encode())
        except BaseException:
            is_stale = idle is not None and connection.broken
            self.discard(connection)
            if not is_stale:
                raise
        return self.acquire(statement)

    def release(self, connection: Connection) -> None:
        """Return a connection that holds no transaction and no lock."""
        with self._lock:
            if not self._is_closed and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
                return
        connection.close()

    def discard(self, connection: Connection) -> None:
        """Close `connection`, which ends its transaction and releases its locks."""
        if connection.broken:
            self._on_connection_lost()
        connection.close()

    def close(self) -> None:
        """Close the idle connections, and each other one when it is released."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise an outage or a missing privilege as `StoreError`."""
        try:
            yield
        except (errors.InsufficientPrivilege, errors.InvalidSchemaName) as error:
            raise StoreError(
                f"The role lacks a permission in the {self.description}: "
                f"{error.diag.message_primary}. It must own the database and its tables."
            ) from error
        except psycopg.DataError as error:
            if error.sqlstate is None and "NUL" in str(error):
                raise UnsupportedTextError("Text must not contain a NUL character.") from error
            raise
        except _UNAVAILABLE_ERRORS as error:
            cause = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL: ")
            raise StoreError(
                f"The {self.description} could not be used: {cause.strip().rstrip('.')}."
            ) from error

    def _connect(self) -> Connection:
        connection = psycopg.connect(
            psycopg.conninfo.make_conninfo(**self._parameters),
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            # A generic plan cannot use an index for a condition such as `$1 IS NULL OR id = $1`.
            prepare_threshold=None,
        )
        try:
            connection.execute(_SESSION_SETTINGS_SQL)
        except BaseException:
            connection.close()
            raise
        return connection


def _parse_url(url: str) -> dict[str, str]:
    # The message omits the URL and libpq's error, since either can contain the password.
    error = StoreError(
        "The database URL is invalid. Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
        "percent-encode special characters in the password."
    )
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except psycopg.ProgrammingError:
        raise error from None
    # An unescaped `@` or `/` moves part of the password into the host, port or database name.
    if (
        not url.startswith(("postgresql://", "postgres://"))
        or "@" in parameters.get("host", "") + parameters.get("dbname", "")
        or not re.fullmatch(r"[\d,]*", parameters.get("port", ""))
    ):
        raise error
    return parameters
