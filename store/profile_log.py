"""The ordered log of the attempts that were added to and retracted from each profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from store.arrays import read_sorted_by_seq, to_string_array
from store.database import Cursor
from store.rows import Row, fetch_scalar, select

LATEST_POSITION = 2**62


class ProfileAction(StrEnum):
    ENROL = "enrol"
    LEARN = "learn"
    RETRACT = "retract"


@dataclass(frozen=True)
class ProfileLogEntry(Row):
    TABLE = "profile_log"
    seq: int
    user_id: str
    action: str
    attempt_seq: int
    logged_at: datetime


@dataclass(frozen=True)
class ProfileSamples:
    """The attempts of one or more profiles, oldest first. `keys_ms` is (n, keys, 2)."""

    seq: NDArray[np.int64]
    user_id: NDArray[np.str_]
    learned: NDArray[np.bool_]
    sitting: NDArray[np.int64]
    keys_ms: NDArray[np.float64]

    def take(self, rows: NDArray[np.intp]) -> ProfileSamples:
        """Return the samples at the indices `rows`."""
        return ProfileSamples(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class ProfileSize:
    enrolled: int = 0
    learned: int = 0
    last_enrolled_at: datetime | None = None


# Parameters: $1 is the password version, $2 the log position, and $3 the user ids or NULL for all.
_SAMPLES_SQL = """
    SELECT attempts.*, latest.action
    FROM attempts JOIN (
        SELECT DISTINCT ON (attempt_seq) attempt_seq, action FROM profile_log
        WHERE seq <= $2 AND ($3::VARCHAR[] IS NULL OR user_id IN $3) ORDER BY attempt_seq, seq DESC
    ) AS latest ON latest.attempt_seq = attempts.seq
    WHERE latest.action != 'retract' AND password_version = $1
        AND ($3::VARCHAR[] IS NULL OR attempts.user_id IN $3)
"""


def load_profile_samples(
    cursor: Cursor,
    password_version: int,
    user_ids: Sequence[str] | None = None,
    *,
    position: int = LATEST_POSITION,
    enrolment_only: bool = False,
) -> ProfileSamples:
    """Return the samples in the profiles of `user_ids`, or of all, at the log `position`."""
    query = f"""
        SELECT seq, user_id, action = 'learn' AS learned, coalesce(sitting, 0) AS sitting, timings
        FROM ({_SAMPLES_SQL}) AS samples WHERE action = 'enrol' OR NOT $4
    """
    parameters = [password_version, position, _to_optional_list(user_ids), enrolment_only]
    key_count = fetch_scalar(
        cursor, "SELECT max(key_count) FROM passwords WHERE version = ?", [password_version]
    )
    table, keys_ms = read_sorted_by_seq(cursor.fetch_columns(query, parameters), key_count or 0)
    return ProfileSamples(
        seq=np.array(table["seq"], dtype=np.int64),
        user_id=to_string_array(table["user_id"]),
        learned=np.array(table["learned"], dtype=np.bool_),
        sitting=np.array(table["sitting"], dtype=np.int64),
        keys_ms=keys_ms,
    )


def get_profile_sizes(
    cursor: Cursor, password_version: int, user_ids: Sequence[str] | None = None
) -> dict[str, ProfileSize]:
    """Return the size of each non-empty profile among `user_ids`, or among all."""
    query = f"""
        SELECT user_id, count(*) FILTER (WHERE action = 'enrol'),
            count(*) FILTER (WHERE action = 'learn'),
            max(received_at) FILTER (WHERE action = 'enrol')
        FROM ({_SAMPLES_SQL}) AS samples GROUP BY user_id
    """
    rows = cursor.execute(
        query, [password_version, LATEST_POSITION, _to_optional_list(user_ids)]
    ).fetchall()
    return {user_id: ProfileSize(*size) for user_id, *size in rows}


def list_learned_between(
    cursor: Cursor,
    password_version: int,
    user_ids: Sequence[str] | None,
    start: datetime | None,
    end: datetime | None,
) -> list[tuple[str, int]]:
    """Return the user id and `seq` of each adapted login in the period that a profile holds."""
    query = f"""
        SELECT user_id, seq FROM ({_SAMPLES_SQL}) AS samples WHERE action = 'learn'
        AND received_at >= coalesce($4, received_at) AND received_at <= coalesce($5, received_at)
        ORDER BY seq
    """
    parameters = [password_version, LATEST_POSITION, _to_optional_list(user_ids), start, end]
    return cursor.execute(query, parameters).fetchall()


def list_user_entries(cursor: Cursor, user_id: str, after_seq: int = 0) -> list[ProfileLogEntry]:
    """Return the user's log entries after `after_seq`, oldest first."""
    return list_entries_for_users(cursor, [user_id], after_seq)


def list_entries_for_users(
    cursor: Cursor, user_ids: Sequence[str], after_seq: int
) -> list[ProfileLogEntry]:
    """Return the log entries of `user_ids` after `after_seq`, oldest first."""
    clause = "WHERE user_id IN ?::VARCHAR[] AND seq > ? ORDER BY seq"
    return select(cursor, ProfileLogEntry, clause, [list(user_ids), after_seq])


def get_log_positions(cursor: Cursor, user_ids: Sequence[str]) -> dict[str, int]:
    """Return the `seq` of each user's latest log entry."""
    query = "SELECT user_id, max(seq) FROM profile_log WHERE user_id IN ? GROUP BY user_id"
    return dict(cursor.execute(query, [list(user_ids)]).fetchall())


def get_profile_revision(cursor: Cursor, user_id: str, up_to_seq: int) -> tuple[int, int | None]:
    """Return a cache key that changes with the profile, ignoring adaptation after `up_to_seq`."""
    query = """
        SELECT count(*), max(seq) FROM profile_log
        WHERE user_id = ? AND (action != 'learn' OR attempt_seq <= ?)
    """
    [(entry_count, position)] = cursor.execute(query, [user_id, up_to_seq]).fetchall()
    return entry_count, position


def _to_optional_list(user_ids: Sequence[str] | None) -> list[str] | None:
    return None if user_ids is None else list(user_ids)
