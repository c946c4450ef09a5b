"""Bounded samples of attempts, read as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from store.arrays import BYTES_PER_KEY, unpack_timings_column
from store.attempts import Attempt
from store.database import Cursor
from store.rows import fetch_scalar, select_one

# DuckDB uses its index for up to this many key values. For more, it scans the table.
_MAX_INDEX_LOOKUPS = 2000


@dataclass(frozen=True)
class AttemptBatch:
    """Attempts as columns, oldest first. `keys_ms` is (n, keys, 2); a missing Return is NaN."""

    seq: NDArray[np.int64]
    user_id: NDArray[np.str_]
    received_s: NDArray[np.float64]
    # 0 for a login.
    sitting: NDArray[np.int64]
    is_login: NDArray[np.bool_]
    keys_ms: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.seq)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> AttemptBatch:
        """Return the attempts that the indices or mask `rows` select."""
        return AttemptBatch(*(column[rows] for column in vars(self).values()))


def load_attempt_batch(
    cursor: Cursor, seqs: Sequence[int], password_version: int, key_count: int
) -> AttemptBatch:
    """Return those of `seqs` that have timings for `password_version`."""
    sorted_seqs = sorted(set(seqs)) or [0]
    chunks = [
        _load_chunk(
            cursor, sorted_seqs[first : first + _MAX_INDEX_LOOKUPS], password_version, key_count
        )
        for first in range(0, len(sorted_seqs), _MAX_INDEX_LOOKUPS)
    ]
    return AttemptBatch(
        *map(np.concatenate, zip(*(vars(chunk).values() for chunk in chunks), strict=True))
    )


def find_attempt_by_seq(cursor: Cursor, seq: int) -> Attempt | None:
    """Return the attempt with `seq`, or None."""
    return select_one(cursor, Attempt, "WHERE seq = ?", [seq])


def get_verdicts_by_seq(cursor: Cursor, seqs: Sequence[int]) -> dict[int, tuple[str, float | None]]:
    """Return the verdict and score of each login in `seqs`."""
    query = f"SELECT seq, verdict, score FROM decisions WHERE seq IN ({_format_seq_list(seqs)})"
    return {seq: (verdict, score) for seq, verdict, score in cursor.execute(query).fetchall()}


def get_enrolment_seqs(cursor: Cursor, user_ids: Sequence[str]) -> dict[str, list[int]]:
    """Return each profile's enrolment attempt seqs for the current password, oldest first."""
    query = """
        SELECT user_id, array_agg(attempt_seq ORDER BY attempt_seq) FROM (
            SELECT user_id, attempt_seq FROM profile_log
            WHERE user_id IN ?::VARCHAR[] AND action != 'learn' AND attempt_seq >= ?
            GROUP BY user_id, attempt_seq HAVING max(seq) FILTER (WHERE action = 'enrol') = max(seq)
        ) AS enrolled GROUP BY user_id
    """
    seqs_by_user = dict(cursor.execute(query, [list(user_ids), _find_first_seq(cursor)]).fetchall())
    return {user_id: seqs_by_user.get(user_id, []) for user_id in user_ids}


def find_nearest_login_seqs(
    cursor: Cursor,
    verdicts: Sequence[str],
    limit: int,
    around_seq: int,
    max_distance: int,
    user_ids: Sequence[str] | None = None,
) -> list[int]:
    """Return up to `limit` login seqs within `max_distance` of `around_seq`, nearest first."""
    query = f"""
        SELECT seq FROM decisions
        WHERE seq BETWEEN $1 AND $2 AND verdict IN $3 AND ($4::VARCHAR[] IS NULL OR user_id IN $4)
        ORDER BY abs(seq - $5), seq LIMIT {limit:d}
    """
    users = None if user_ids is None else list(user_ids)
    parameters = [
        around_seq - max_distance,
        around_seq + max_distance,
        list(verdicts),
        users,
        around_seq,
    ]
    return [seq for (seq,) in cursor.execute(query, parameters).fetchall()]


def _find_first_seq(cursor: Cursor) -> int:
    """Return the `seq` of the first attempt for the current password, or 0."""
    query = "SELECT seq FROM attempts WHERE password_version = ? ORDER BY seq LIMIT 1"
    version = fetch_scalar(cursor, "SELECT max(version) FROM passwords")
    return next((seq for (seq,) in cursor.execute(query, [version]).fetchall()), 0)


def _format_seq_list(seqs: Sequence[int]) -> str:
    return ",".join(f"{seq:d}" for seq in seqs) or "NULL"


def _load_chunk(
    cursor: Cursor, seqs: Sequence[int], password_version: int, key_count: int
) -> AttemptBatch:
    query = f"""
        WITH found AS MATERIALIZED (
            SELECT seq, user_id, received_at, sitting, purpose, password_version, timings
            FROM attempts WHERE seq IN ({_format_seq_list(seqs)})
        )
        SELECT seq, user_id, extract(epoch FROM received_at)::FLOAT8, coalesce(sitting, 0),
            purpose = 'login', timings
        FROM found WHERE password_version = $1
            AND octet_length(timings) IN ($2, $2 - {BYTES_PER_KEY}) ORDER BY seq
    """
    table = cursor.fetch_columns(query, [password_version, key_count * BYTES_PER_KEY]).read_all()
    seq, user_id, received_s, sitting, is_login, keys = table.columns
    return AttemptBatch(
        np.array(seq, np.int64),
        np.array(user_id.to_pylist(), np.str_),
        np.array(received_s, np.float64),
        np.array(sitting, np.int64),
        np.array(is_login, np.bool_),
        _pad_timings(keys, key_count),
    )


def _pad_timings(column: Any, key_count: int) -> NDArray[np.float64]:
    is_typed = np.arange(key_count) < np.array(pc.binary_length(column))[:, None] // BYTES_PER_KEY
    keys_ms = np.full((len(column), key_count, 2), np.nan)
    keys_ms[is_typed] = unpack_timings_column(column)
    return keys_ms
