"""Opens the database engine that a data directory selects."""

from importlib.util import find_spec

from keyatlas.core.data_directory import DATABASE_URL_VARIABLE, DataDirectory
from store.database import Database
from store.engines.duckdb import DuckDbDatabase
from store.errors import StoreError
lazy from store.engines.postgres import PostgresDatabase


def open_database(data_directory: DataDirectory, *, serving: bool = False) -> Database:
    """Return the directory's PostgreSQL database if it has a URL, or else its DuckDB file."""
    url = data_directory.read_database_url()
    if url is None:
        return DuckDbDatabase(data_directory.database, serving=serving)
    if find_spec("psycopg") is None:
        raise StoreError("PostgreSQL needs the `postgres` extra: pip install 'keyatlas[postgres]'.")
    try:
        return PostgresDatabase(url)
    except StoreError as error:
        raise StoreError(
            f"{error} The URL is from {DATABASE_URL_VARIABLE}, and is stored in "
            f"{data_directory.database_url_file}."
        ) from error
