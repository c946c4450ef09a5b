"""Hosted typing challenges that a client started. They are short-lived, and not audited."""

from dataclasses import dataclass
from datetime import datetime

from store.database import Cursor
from store.rows import Row, fetch_scalar, select_one


@dataclass(frozen=True)
class Challenge(Row):
    """One challenge. `verdict`, `reasons` and `action` are None until it is completed."""

    TABLE = "challenges"
    id: str
    secret_digest: str
    actor_id: str
    user_id: str
    application: str | None
    expires_at: datetime
    attempt_ids: list[str]
    verdict: str | None = None
    reasons: list[str] | None = None
    action: str | None = None


def find_challenge(cursor: Cursor, challenge_id: str) -> Challenge | None:
    """Return the challenge with `challenge_id`, or None."""
    return select_one(cursor, Challenge, "WHERE id = ?", [challenge_id])


def find_challenge_by_digest(cursor: Cursor, secret_digest: str) -> Challenge | None:
    """Return the challenge whose URL secret has `secret_digest`, or None."""
    return select_one(cursor, Challenge, "WHERE secret_digest = ?", [secret_digest])


def count_pending_challenges(cursor: Cursor, actor_id: str, user_id: str, now: datetime) -> int:
    """Return the number of the actor's challenges for `user_id` that can still be answered."""
    query = """
        SELECT count(*) FROM challenges
        WHERE actor_id = ? AND user_id = ? AND verdict IS NULL AND expires_at > ?
    """
    return int(fetch_scalar(cursor, query, [actor_id, user_id, now]))


def delete_challenges_before(cursor: Cursor, cutoff: datetime) -> None:
    """Delete the challenges that expired before `cutoff`."""
    cursor.execute("DELETE FROM challenges WHERE expires_at < ?", [cutoff])
