"""Queries on the enrolment attempts that profiles hold."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import datetime

from store.attempts import Attempt
from store.database import BATCH_ROWS, Cursor
from store.rows import Row, select


@dataclass(frozen=True)
class AttemptMetadata(Row):
    """An attempt's time and device, which are much faster to read than its timings."""

    TABLE = "attempts"
    seq: int
    typed_at: datetime | None
    received_at: datetime
    sitting: int | None
    device: str | None
    recorder: str | None


def get_profile_attempt_seqs(cursor: Cursor, user_id: str) -> tuple[list[int], list[int]]:
    """Return the seqs of the profile's enrolment attempts and adapted logins, for any password."""
    query = """
        SELECT action, array_agg(attempt_seq) FROM (
            SELECT DISTINCT ON (attempt_seq) attempt_seq, action FROM profile_log
            WHERE user_id = ? ORDER BY attempt_seq, seq DESC
        ) AS latest GROUP BY action
    """
    seqs_by_action = dict(cursor.execute(query, [user_id]).fetchall())
    return seqs_by_action.get("enrol", []), seqs_by_action.get("learn", [])


def list_enrolment_attempts(cursor: Cursor, user_id: str, password_version: int) -> list[Attempt]:
    """Return the enrolment attempts that the user's profile holds, oldest first."""
    enrolled, _ = get_profile_attempt_seqs(cursor, user_id)
    return _select_for_password(cursor, Attempt, enrolled, password_version)


def list_attempt_metadata(
    cursor: Cursor, seqs: Sequence[int], password_version: int
) -> list[AttemptMetadata]:
    """Return the metadata of those of `seqs` that are for `password_version`, oldest first."""
    return _select_for_password(cursor, AttemptMetadata, seqs, password_version)


def _select_for_password[AnyRow: Row](
    cursor: Cursor, row_type: type[AnyRow], seqs: Sequence[int], password_version: int
) -> list[AnyRow]:
    if not seqs:
        return []
    # The range lets DuckDB skip the row groups that contain none of `seqs`.
    clause = "WHERE seq BETWEEN ? AND ? AND seq IN ? AND password_version = ? ORDER BY seq"
    return select(cursor, row_type, clause, [min(seqs), max(seqs), list(seqs), password_version])


def list_users_changed_after(cursor: Cursor, log_seq: int) -> list[str]:
    """Return the ids of the users with an enrolment or retraction after `log_seq`."""
    query = "SELECT DISTINCT user_id FROM profile_log WHERE seq > ? AND action != 'learn'"
    return [user_id for (user_id,) in cursor.execute(query, [log_seq]).fetchall()]


def find_enrolled_owners(
    cursor: Cursor, password_version: int, timings: Set[bytes]
) -> dict[bytes, set[str]]:
    """Return, for each of `timings` that a profile holds from enrolment, its owners' ids."""
    query = """
        SELECT attempts.timings, attempts.user_id
        FROM attempts JOIN profile_log ON profile_log.attempt_seq = attempts.seq
        WHERE password_version = ? AND action = 'enrol'
            AND profile_log.seq IN (SELECT max(seq) FROM profile_log GROUP BY attempt_seq)
    """
    owners: dict[bytes, set[str]] = defaultdict(set)
    result = cursor.execute(query, [password_version])
    while batch := result.fetchmany(BATCH_ROWS):
        for stored, user_id in batch:
            if stored in timings:
                owners[stored].add(user_id)
    return dict(owners)
