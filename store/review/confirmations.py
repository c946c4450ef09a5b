"""Sites' confirmations that a login passed another factor."""

from collections.abc import Sequence
from dataclasses import dataclass

from store.database import Cursor
from store.review.cases import increment_generation
from store.rows import Row, select


@dataclass(frozen=True)
class Confirmation(Row):
    """The response that confirming the login `seq` gave, which a retry repeats.

    `enrolment_seq` is the enrolment attempt that was copied from a fixed-password login.
    """

    TABLE = "confirmations"
    seq: int
    effect: str
    remaining: int
    enrolment_seq: int | None = None


def get_confirmations(cursor: Cursor, seqs: Sequence[int]) -> dict[int, Confirmation]:
    """Return the confirmation of each login in `seqs` that has one, by `seq`."""
    rows = select(cursor, Confirmation, "WHERE seq IN ?", [list(seqs)]) if seqs else []
    return {row.seq: row for row in rows}


def delete_pending_attempts(cursor: Cursor, user_id: str, seq: int, session: str | None) -> None:
    """Stop watching the attempt `seq` and the earlier ones of its `session`: none opens a case."""
    statement = """
        DELETE FROM case_attempts WHERE case_seq IS NULL AND user_id = $1 AND seq <= $2
        AND (seq = $2 OR seq IN (SELECT seq FROM attempts WHERE user_id = $1 AND session = $3))
        RETURNING 1
    """
    if cursor.execute(statement, [user_id, seq, session]).fetchall():
        increment_generation(cursor)


def delete_orphaned_confirmations(cursor: Cursor) -> None:
    """Delete the confirmations of logins that no longer exist."""
    cursor.execute("""
        DELETE FROM confirmations
        WHERE NOT EXISTS (SELECT 1 FROM decisions WHERE decisions.seq = confirmations.seq)
    """)
