"""The format version, and the migrations that bring an older database up to it."""

from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from store.database import Cursor
from store.errors import StoreError

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))


def check_format_version(version: int, supported_version: int = len(MIGRATIONS)) -> None:
    """Raise `StoreError` if the database's format `version` is above `supported_version`."""
    if version > supported_version:
        raise StoreError(
            f"The database has format {version}, from a newer keyatlas. This one reads "
            f"up to format {supported_version}. Upgrade keyatlas; nothing was changed."
        )


def read_pending_migrations(
    cursor: Cursor | DuckDBPyConnection, migrations: Sequence[Path] = MIGRATIONS
) -> list[str]:
    """Return the script of each missing migration. Each ends by recording its version."""
    cursor.execute("CREATE TABLE IF NOT EXISTS format (version INTEGER NOT NULL)")
    [(current_version,)] = cursor.execute("SELECT coalesce(max(version), 0) FROM format").fetchall()
    check_format_version(current_version, len(migrations))
    return [
        f"{script.read_text(encoding='utf-8')}\n;INSERT INTO format VALUES ({version})"
        for version, script in enumerate(migrations[current_version:], start=current_version + 1)
    ]


def migrate(connection: DuckDBPyConnection, migrations: Sequence[Path] = MIGRATIONS) -> None:
    """Apply each missing migration to a DuckDB file, in its own transaction."""
    for script in read_pending_migrations(connection, migrations):
        connection.begin()
        connection.execute(script)
        connection.commit()
