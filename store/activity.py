"""Queries for the live view and the map: the latest rows of a table, and samples of a period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from store.attempts import Decision, Login, join_attempts
from store.database import Cursor
from store.rows import build_conjunction, fetch_scalar, select

# Fibonacci hashing. The first modulus keeps the product within BIGINT.
_HASH_RANGE = 2**32
_SEQ_HASH = f"seq % {2**31} * 2654435761 % {_HASH_RANGE}"


@dataclass(frozen=True)
class ProfileChangeCounts:
    """The attempts added to and retracted from a profile, up to the log entry `position`."""

    user_id: str
    added: int
    retracted: int
    position: int


def list_latest_logins_after(cursor: Cursor, seq: int, limit: int) -> list[Login]:
    """Return the latest `limit` logins after `seq`, oldest first."""
    clause = f"WHERE seq > ? ORDER BY seq DESC LIMIT {limit:d}"
    return join_attempts(cursor, select(cursor, Decision, clause, [seq]))[::-1]


def count_verdicts_by_interval(
    cursor: Cursor, after_seq: int, since: datetime, step_s: int
) -> list[tuple[int, str, int]]:
    """Return (interval start in Unix seconds, verdict, count) for intervals of `step_s`."""
    query = """
        SELECT floor(extract(epoch FROM decided_at) / $3)::BIGINT * $3, verdict, count(*)
        FROM decisions WHERE seq > $1 AND decided_at >= $2 GROUP BY 1, 2
    """
    return cursor.execute(query, [after_seq, since, step_s]).fetchall()


def list_profile_changes_after(cursor: Cursor, position: int) -> list[ProfileChangeCounts]:
    """Return, for each user, the counts of profile log entries after `position`."""
    query = """
        SELECT user_id, count(*) FILTER (WHERE action != 'retract'),
            count(*) FILTER (WHERE action = 'retract'), max(seq)
        FROM profile_log WHERE seq > ? GROUP BY user_id ORDER BY min(seq)
    """
    return [ProfileChangeCounts(*row) for row in cursor.execute(query, [position]).fetchall()]


def get_trusted_devices(cursor: Cursor, user_id: str, before_seq: int) -> set[str]:
    """Return the devices on which the user enrolled or was accepted before `before_seq`."""
    query = """
        SELECT DISTINCT device FROM attempts
        WHERE user_id = $1 AND seq < $2 AND device IS NOT NULL AND (purpose = 'enrolment' OR seq IN
            (SELECT seq FROM decisions WHERE user_id = $1 AND seq < $2 AND verdict = 'accepted'))
    """
    return {device for (device,) in cursor.execute(query, [user_id, before_seq]).fetchall()}


def list_latest_decisions(cursor: Cursor, last_seq: int, span: int) -> list[Decision]:
    """Return the decisions among the last `span` attempts up to `last_seq`, newest first."""
    return select(cursor, Decision, "WHERE seq > ? ORDER BY seq DESC", [last_seq - span])


def sample_logins(
    cursor: Cursor,
    approximate_size: int,
    verdicts: Sequence[str],
    *,
    user_id: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> tuple[int, list[Login]]:
    """Return the number of matching logins, and a sample of them, oldest first.

    The sample has every login, or about `approximate_size` chosen by a hash of `seq`.
    """
    conditions = {
        "verdict IN ?": list(verdicts),
        "user_id = ?": user_id,
        "decided_at >= ?": start,
        "decided_at < ?": end,
    }
    where, parameters = build_conjunction(conditions)
    total = fetch_scalar(cursor, f"SELECT count(*) FROM decisions WHERE {where}", parameters)
    hash_limit = _HASH_RANGE * approximate_size // max(total, 1)
    clause = f"WHERE {where} AND {_SEQ_HASH} < {hash_limit:d} ORDER BY seq"
    return total, join_attempts(cursor, select(cursor, Decision, clause, parameters))
