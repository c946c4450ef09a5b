"""Users' own passwords: their opaque labels, and the secret timings of their logins.

Such timings reveal a password's length and hints about its keys. They are stored here, and never in
`attempts.timings`, so no reader of attempts can disclose them. The audited attempt holds their
salted digest, which seals them and is meaningless once they and the salt are deleted.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from store.attempts import Decision, Login, join_attempts
from store.database import Cursor
from store.rows import STREAM_ROWS, Row, select, select_latest

# The `credential_seq` of an own-password login of which nothing may be stored.
NO_CREDENTIAL_SEQ = 0

_PROFILE_MEMBERS = """
    SELECT secret.seq, secret.user_id, secret.credential_seq FROM secret_timings AS secret
    JOIN profile_log AS entry ON entry.attempt_seq = secret.seq
    WHERE entry.action = 'learn' AND entry.seq IN (
        SELECT max(seq) FROM profile_log WHERE attempt_seq IN (SELECT seq FROM secret_timings)
        GROUP BY attempt_seq
    )
"""


class CredentialState(StrEnum):
    ACTIVE = "active"
    # It scores nothing, and its timings are due for deletion.
    REPLACED = "replaced"
    # Its timings are deleted, but their bytes remain until the database file is rewritten.
    DELETED = "deleted"


@dataclass(frozen=True)
class Credential(Row):
    """One user's password in one application. `seq` is that of the password's first attempt.

    A password that several applications share has a row for each, with the same `seq`.
    """

    TABLE = "credentials"
    seq: int
    user_id: str
    label_digest: UUID
    application_digest: UUID
    state: str
    changed_at: datetime


@dataclass(frozen=True)
class SecretTimings(Row):
    """The timings of the attempt `seq`, packed as `Attempt.timings` is."""

    TABLE = "secret_timings"
    seq: int
    user_id: str
    credential_seq: int
    salt: bytes = field(repr=False)
    timings: bytes = field(repr=False)

    def compute_digest(self) -> bytes:
        """Return the value of `Attempt.secret_digest` that seals this row."""
        owner = f"{self.user_id}/{self.credential_seq}/".encode()
        return hashlib.sha256(owner + self.salt + self.timings).digest()


def list_active_credentials(cursor: Cursor, user_id: str) -> list[Credential]:
    """Return the user's credentials that have not been replaced, oldest first."""
    return select(
        cursor, Credential, "WHERE user_id = ? AND state = 'active' ORDER BY seq", [user_id]
    )


def list_replaced_credentials(cursor: Cursor) -> list[Credential]:
    """Return the credentials whose timings are due for deletion."""
    return select(cursor, Credential, "WHERE state = 'replaced' ORDER BY seq")


def set_state(cursor: Cursor, seqs: Collection[int], state: CredentialState, at: datetime) -> None:
    """Set the state of the credentials `seqs`, in every application."""
    statement = "UPDATE credentials SET state = ?, changed_at = ? WHERE seq IN ?"
    cursor.execute(statement, [state.value, at, list(seqs)])


def delete_timings(cursor: Cursor, credential_seq: int, at: datetime) -> int:
    """Delete a replaced credential's timings, and return their count."""
    set_state(cursor, [credential_seq], CredentialState.DELETED, at)
    statement = "DELETE FROM secret_timings WHERE credential_seq = ? RETURNING 1"
    return len(cursor.execute(statement, [credential_seq]).fetchall())


def delete_credentials_before(cursor: Cursor, cutoff: datetime) -> int:
    """Delete the credentials whose timings were deleted before `cutoff`. Return the row count."""
    statement = "DELETE FROM credentials WHERE state = 'deleted' AND changed_at < ? RETURNING 1"
    return len(cursor.execute(statement, [cutoff]).fetchall())


def delete_user_credentials(cursor: Cursor, user_id: str) -> None:
    """Delete the user's credentials and all their timings."""
    cursor.execute("DELETE FROM secret_timings WHERE user_id = ?", [user_id])
    cursor.execute("DELETE FROM credentials WHERE user_id = ?", [user_id])


def delete_orphaned_timings(cursor: Cursor) -> None:
    """Delete the timings of attempts that no longer exist."""
    cursor.execute("""
        DELETE FROM secret_timings
        WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE attempts.seq = secret_timings.seq)
    """)


def load_timings(cursor: Cursor, credential_seq: int) -> dict[int, bytes]:
    """Return the credential's packed timings by attempt `seq`. Only scoring may call this."""
    query = "SELECT seq, timings FROM secret_timings WHERE credential_seq = ?"
    return dict(cursor.execute(query, [credential_seq]).fetchall())


def list_logins(cursor: Cursor, user_id: str, credential_seq: int) -> list[Login]:
    """Return the logins with the credential, oldest first and without timings."""
    clause = "WHERE seq >= $2 AND user_id = $1 AND credential_seq = $2 ORDER BY seq"
    return join_attempts(cursor, select(cursor, Decision, clause, [user_id, credential_seq]))


def list_latest_scored_decisions(cursor: Cursor, user_id: str, limit: int) -> list[Decision]:
    """Return up to `limit` of the user's scored own-password decisions, newest first."""
    conditions = {
        "user_id = ?": user_id,
        "score IS NOT NULL AND credential_seq > ?": NO_CREDENTIAL_SEQ,
    }
    return select_latest(cursor, Decision, conditions, limit)


def list_learned_between(
    cursor: Cursor, user_ids: Sequence[str] | None, start: datetime | None, end: datetime | None
) -> list[tuple[str, int]]:
    """Return the user id and `seq` of each own-password login that a profile holds."""
    query = f"""
        SELECT members.user_id, seq FROM ({_PROFILE_MEMBERS}) AS members JOIN attempts USING (seq)
        WHERE ($1::VARCHAR[] IS NULL OR members.user_id IN $1)
        AND received_at >= coalesce($2, received_at) AND received_at <= coalesce($3, received_at)
        ORDER BY seq
    """
    users = None if user_ids is None else list(user_ids)
    return cursor.execute(query, [users, start, end]).fetchall()


def get_protected_user_ids(cursor: Cursor, min_attempt_count: int) -> set[str]:
    """Return the users with an active credential whose profile has `min_attempt_count` attempts."""
    query = f"""
        SELECT user_id FROM ({_PROFILE_MEMBERS}) AS members
        WHERE credential_seq IN (SELECT seq FROM credentials WHERE state = 'active')
        GROUP BY user_id, credential_seq HAVING count(*) >= ?
    """
    return {user_id for (user_id,) in cursor.execute(query, [min_attempt_count]).fetchall()}


def iter_seal_problems(
    cursor: Cursor,
    deleted_credential_seqs: Collection[int],
    erased_user_ids: Collection[str | None],
) -> Iterator[str]:
    """Yield a message for each attempt whose secret timings do not match its digest.

    Timings may be absent only for `deleted_credential_seqs` and `erased_user_ids`.
    """
    query = f"""
        SELECT seq, sealed.user_id, sealed.credential_seq, secret_digest,
            secret.user_id, secret.credential_seq, salt, timings
        FROM (
            SELECT seq, attempts.user_id, credential_seq, secret_digest
            FROM attempts JOIN decisions USING (seq)
            WHERE secret_digest IS NOT NULL AND seq > $1
        ) AS sealed
        FULL JOIN (SELECT * FROM secret_timings WHERE seq > $1) AS secret USING (seq)
        ORDER BY seq LIMIT {STREAM_ROWS:d}
    """
    last_seq = -(2**62)
    while rows := cursor.execute(query, [last_seq]).fetchall():
        last_seq = rows[-1][0]
        for seq, user_id, credential_seq, digest, *secret in rows:
            if secret[-1] is not None:
                if SecretTimings(seq, *secret).compute_digest() != digest:
                    yield f"The secret timings of attempt {seq} were edited or added."
            elif credential_seq not in deleted_credential_seqs and user_id not in erased_user_ids:
                yield f"The secret timings of attempt {seq} were removed."
