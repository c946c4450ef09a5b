"""The state through which the processes on a shared database keep their copies up to date."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from store.database import Cursor
from store.rows import Row, fetch_scalar, select

# A process that has missed more than this reloads everything.
MAX_LOGGED_COMMITS = 1000


class WritePosition(NamedTuple):
    """The last number in each table that caches follow. Any unit of work changes one."""

    revision: int
    audit_seq: int
    attempt_seq: int
    decision_seq: int
    log_seq: int


@dataclass(frozen=True)
class Commit(Row):
    """What a unit of work other than a login batch invalidates."""

    TABLE = "cluster_commits"
    revision: int
    alters_config: bool
    user_ids: list[str]


def get_write_position(cursor: Cursor) -> WritePosition:
    """Return the current position."""
    query = """
        SELECT (SELECT max(revision) FROM cluster_commits), (SELECT max(seq) FROM audit),
            (SELECT max(seq) FROM attempts), (SELECT max(seq) FROM decisions),
            (SELECT max(seq) FROM profile_log)
    """
    [row] = cursor.execute(query).fetchall()
    return WritePosition(*(value or 0 for value in row))


def append_commit(cursor: Cursor, user_ids: Collection[str], *, alters_config: bool) -> None:
    """Log a commit, and delete those beyond `MAX_LOGGED_COMMITS`."""
    statement = """
        INSERT INTO cluster_commits
        SELECT coalesce(max(revision), 0) + 1, ?, ?::VARCHAR[] FROM cluster_commits
        RETURNING revision
    """
    revision = fetch_scalar(cursor, statement, [alters_config, list(user_ids)])
    cursor.execute(
        "DELETE FROM cluster_commits WHERE revision <= ?", [revision - MAX_LOGGED_COMMITS]
    )


def list_commits_after(cursor: Cursor, revision: int) -> list[Commit]:
    """Return the logged commits after `revision`, oldest first."""
    return select(cursor, Commit, "WHERE revision > ? ORDER BY revision", [revision])


def get_users_written_after(cursor: Cursor, position: WritePosition) -> set[str]:
    """Return the ids of the users with an attempt or a profile log entry after `position`."""
    query = """
        SELECT user_id FROM attempts WHERE seq > ? AND user_id IS NOT NULL
        UNION SELECT user_id FROM profile_log WHERE seq > ?
    """
    rows = cursor.execute(query, [position.attempt_seq, position.log_seq]).fetchall()
    return {user_id for (user_id,) in rows}


def get_stored_model_ids(cursor: Cursor) -> set[str]:
    """Return the ids of the models whose files are in the database."""
    rows = cursor.execute("SELECT DISTINCT model_id FROM cluster_model_files").fetchall()
    return {model_id for (model_id,) in rows}


def save_model_files(cursor: Cursor, model_id: str, files: Mapping[str, bytes]) -> None:
    """Store the content of a model's `files`, by file name."""
    rows = ((model_id, *file) for file in files.items())
    cursor.insert_rows("cluster_model_files", ("model_id", "name", "content"), rows)


def load_model_files(cursor: Cursor, model_id: str) -> dict[str, bytes]:
    """Return the content of a model's files, by file name."""
    query = "SELECT name, content FROM cluster_model_files WHERE model_id = ?"
    return dict(cursor.execute(query, [model_id]).fetchall())


def delete_other_model_files(cursor: Cursor, kept_ids: Iterable[str]) -> None:
    """Delete the files of every model that is not in `kept_ids`."""
    cursor.execute("DELETE FROM cluster_model_files WHERE model_id NOT IN ?", [list(kept_ids)])


def load_ledger_entries(cursor: Cursor) -> set[str]:
    """Return the entries of the shared erasure ledger."""
    return {entry for (entry,) in cursor.execute("SELECT entry FROM cluster_ledger").fetchall()}


def save_ledger_entries(cursor: Cursor, entries: Iterable[str]) -> None:
    """Add those of `entries` that the shared ledger lacks."""
    statement = "INSERT INTO cluster_ledger SELECT unnest(?::VARCHAR[]) ON CONFLICT DO NOTHING"
    cursor.execute(statement, [list(entries)])


def retain_servers(cursor: Cursor, process_ids: Iterable[str]) -> int:
    """Unregister each server that is not in `process_ids`, and return the number that remain."""
    statement = "DELETE FROM cluster_servers WHERE application_name NOT IN ?"
    cursor.execute(statement, [list(process_ids)])
    return int(fetch_scalar(cursor, "SELECT count(*) FROM cluster_servers"))


def register_server(cursor: Cursor, process_id: str) -> None:
    """Record that the process `process_id` is a running server."""
    cursor.execute("INSERT INTO cluster_servers VALUES (?)", [process_id])


def delete_old_requests(cursor: Cursor, window: timedelta) -> None:
    """Delete the rate-limited requests that are older than `window`."""
    statement = (
        "DELETE FROM cluster_rate_limits WHERE requested_at <= clock_timestamp() - ?::INTERVAL"
    )
    cursor.execute(statement, [window])


def list_request_ages_s(cursor: Cursor, key_digest: int) -> list[float]:
    """Return the age in seconds of each counted request of a key, newest first."""
    query = """
        SELECT extract(epoch FROM clock_timestamp() - requested_at)::FLOAT8
        FROM cluster_rate_limits WHERE key_digest = ? ORDER BY requested_at DESC
    """
    return [age_s for (age_s,) in cursor.execute(query, [key_digest]).fetchall()]


def add_request(cursor: Cursor, key_digest: int) -> None:
    """Count one request of a key."""
    cursor.execute("INSERT INTO cluster_rate_limits VALUES (?, clock_timestamp())", [key_digest])


def delete_latest_requests(cursor: Cursor, key_digest: int, limit: int | None) -> None:
    """Delete the latest `limit` requests of a key, or all if `limit` is None."""
    statement = """
        DELETE FROM cluster_rate_limits WHERE key_digest = $1 AND requested_at IN (
            SELECT requested_at FROM cluster_rate_limits WHERE key_digest = $1
            ORDER BY requested_at DESC LIMIT $2::BIGINT
        )
    """
    cursor.execute(statement, [key_digest, limit])
