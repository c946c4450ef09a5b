"""Reviews and snoozes. Both tables are append-only."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from store.database import Cursor
from store.rows import Row, select


@dataclass(frozen=True)
class Review(Row):
    """One step in a case's history. A step that gives an outcome is a ruling.

    `ruling_seq` and `assignee_id` hold the values after the step, so a case's newest row is its
    state. A ruling covers the attempts up to `through_seq`, and an undo restores `replaced_seq`.
    """

    TABLE = "reviews"
    seq: int
    case_seq: int
    user_id: str | None
    actor_id: str
    recorded_at: datetime
    action: str
    raised_at: datetime
    through_seq: int
    ruling_seq: int | None
    replaced_seq: int | None
    assignee_id: str | None
    note_record: int | None
    taught: list[int]
    retracted: list[int]


@dataclass(frozen=True)
class Snooze(Row):
    """A period without alerts for a user. A row of zero duration ends the previous snooze."""

    TABLE = "snoozes"
    seq: int
    user_id: str
    actor_id: str
    began_at: datetime
    ends_at: datetime
    note_record: int | None


def list_case_reviews(cursor: Cursor, case_seqs: Sequence[int]) -> list[Review]:
    """Return the reviews of `case_seqs`, oldest first."""
    return select(cursor, Review, "WHERE case_seq IN ?::BIGINT[] ORDER BY seq", [list(case_seqs)])


def list_reviews_by_seq(cursor: Cursor, seqs: Sequence[int]) -> list[Review]:
    """Return the reviews with `seqs`, oldest first."""
    return select(cursor, Review, "WHERE seq IN ?::BIGINT[] ORDER BY seq", [list(seqs)])


def list_snoozes_ending_after(cursor: Cursor, cutoff: datetime) -> list[Snooze]:
    """Return the snoozes from the first that ends after `cutoff`, as later ones may replace it."""
    clause = """
        WHERE seq >= (SELECT min(seq) FROM snoozes WHERE ends_at > ?) ORDER BY seq
    """
    return select(cursor, Snooze, clause, [cutoff])


def get_notes_by_record(cursor: Cursor, record_seqs: Iterable[int | None]) -> dict[int | None, str]:
    """Return the note of each audit record in `record_seqs`, unless erased or expired."""
    seqs = [seq for seq in record_seqs if seq is not None]
    query = "SELECT seq, content FROM audit WHERE seq IN ? AND content IS NOT NULL"
    rows = cursor.execute(query, [seqs]).fetchall() if seqs else []
    return {seq: json.loads(content)["note"] for seq, content in rows}


def filter_learned_attempts(cursor: Cursor, attempt_seqs: Sequence[int]) -> set[int]:
    """Return those of `attempt_seqs` that a profile currently holds through adaptation."""
    query = """
        SELECT attempt_seq FROM profile_log WHERE attempt_seq >= ? AND attempt_seq IN ?::BIGINT[]
        GROUP BY attempt_seq HAVING max(seq) FILTER (WHERE action = 'learn') = max(seq)
    """
    parameters = [min(attempt_seqs, default=0), list(attempt_seqs)]
    return {seq for (seq,) in cursor.execute(query, parameters).fetchall()}


def filter_logged_attempts(cursor: Cursor, attempt_seqs: Sequence[int]) -> set[int]:
    """Return those of `attempt_seqs` that a profile holds, or has retracted."""
    query = (
        "SELECT attempt_seq FROM profile_log WHERE attempt_seq >= ? AND attempt_seq IN ?::BIGINT[]"
    )
    parameters = [min(attempt_seqs, default=0), list(attempt_seqs)]
    return {seq for (seq,) in cursor.execute(query, parameters).fetchall()}


def filter_by_password_version(
    cursor: Cursor, attempt_seqs: Sequence[int], version: int
) -> list[int]:
    """Return those of `attempt_seqs` that were typed for password `version`, or a user's own."""
    query = """
        SELECT seq FROM attempts WHERE seq >= ? AND seq IN ?::BIGINT[]
        AND (password_version = ? OR secret_digest IS NOT NULL)
    """
    parameters = [min(attempt_seqs, default=0), list(attempt_seqs), version]
    return [seq for (seq,) in cursor.execute(query, parameters).fetchall()]
