"""Deletion of cases, reviews and snoozes, for erasure and expiry."""

from collections.abc import Sequence
from datetime import datetime

from store.database import Cursor
from store.review.cases import CaseChange, Incident, increment_generation
from store.review.confirmations import delete_orphaned_confirmations
from store.review.reviews import Review, Snooze
from store.review.verification import CASE_SUMMARIES
from store.rows import delete_preserving_sequence


def delete_user_cases(cursor: Cursor, user_id: str) -> None:
    """Delete the user's cases, reviews and snoozes."""
    for row_type in (Review, Snooze):
        delete_preserving_sequence(cursor, row_type, "user_id = ?", [user_id])
    cursor.execute("DELETE FROM case_attempts WHERE user_id = ?", [user_id])
    delete_empty_cases(cursor)


def delete_expired_cases(cursor: Cursor, before: datetime, held_user_ids: Sequence[str]) -> None:
    """Delete expired reviews, and reduce each case to its remaining attempts.

    The expired decisions must already have been deleted.
    """
    expired = "recorded_at < ? AND (user_id IN ?::VARCHAR[]) IS NOT TRUE"
    delete_preserving_sequence(cursor, Review, expired, [before, list(held_user_ids)])
    delete_orphaned_memberships(cursor)
    delete_empty_cases(cursor)
    statement = f"""
        UPDATE cases SET tries = kept.tries, risk = kept.risk, started_at = kept.started_at
        FROM ({CASE_SUMMARIES}) AS kept WHERE kept.case_seq = cases.seq AND cases.started_at < ?
    """
    cursor.execute(statement, [before])


def delete_orphaned_memberships(cursor: Cursor) -> None:
    """Delete the case memberships of attempts whose decisions were deleted."""
    cursor.execute("""
        DELETE FROM case_attempts
        WHERE NOT EXISTS (SELECT 1 FROM decisions WHERE decisions.seq = case_attempts.seq)
    """)


def delete_empty_cases(cursor: Cursor) -> None:
    """Delete the confirmations and cases without attempts, with their changes and incidents."""
    delete_orphaned_confirmations(cursor)
    cursor.execute("""
        DELETE FROM cases
        WHERE NOT EXISTS (SELECT 1 FROM case_attempts WHERE case_seq = cases.seq)
    """)
    orphaned = "NOT EXISTS (SELECT 1 FROM cases WHERE cases.seq = case_changes.case_seq)"
    delete_preserving_sequence(cursor, CaseChange, orphaned, [])
    referenced = "SELECT incident_seq FROM cases WHERE incident_seq IS NOT NULL"
    delete_preserving_sequence(cursor, Incident, f"seq NOT IN ({referenced})", [])
    increment_generation(cursor)
