"""Deletion of audited data: erasure of one user, and expiry of old logins."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from store import credentials
from store.attempts import Attempt, Decision
from store.audit.chain import EXPIRING_KINDS
from store.database import Cursor
from store.directory_entries import delete_user_entry
from store.profile_log import ProfileLogEntry
from store.review.deletion import delete_expired_cases, delete_user_cases
from store.rows import delete_preserving_sequence, fetch_scalar

_CLEAR_CONTENT_SQL = "UPDATE audit SET content = NULL, salt = NULL WHERE content IS NOT NULL AND"
# Parameters: $1 is the cutoff, and $2 the ids of the users on legal hold.
_EXPIRED_CONDITION = "{time} < $1 AND (({user} IN $2::VARCHAR[]) IS NOT TRUE)"


@dataclass(frozen=True)
class UserRecordCounts:
    """The numbers of rows that are stored about one user."""

    enrolment_attempts: int
    login_attempts: int
    audit_records: int


def count_user_records(cursor: Cursor, user_id: str) -> UserRecordCounts:
    """Return the numbers of the user's attempts, and of audit records with content."""
    query = """
        SELECT count(*) FILTER (WHERE purpose = 'enrolment'),
            count(*) FILTER (WHERE purpose = 'login'),
            (SELECT count(*) FROM audit WHERE subject_id = $1 AND content IS NOT NULL)
        FROM attempts WHERE user_id = $1
    """
    [counts] = cursor.execute(query, [user_id]).fetchall()
    return UserRecordCounts(*counts)


def delete_user(cursor: Cursor, user_id: str) -> None:
    """Delete every row about the user, and clear the content of their audit records."""
    cursor.execute(
        "DELETE FROM heartbeats WHERE id IN (SELECT device FROM attempts WHERE user_id = ?)",
        [user_id],
    )
    for row_type in (Attempt, Decision, ProfileLogEntry):
        delete_preserving_sequence(cursor, row_type, "user_id = ?", [user_id])
    delete_user_cases(cursor, user_id)
    credentials.delete_user_credentials(cursor, user_id)
    cursor.execute("DELETE FROM challenges WHERE user_id = ?", [user_id])
    cursor.execute("DELETE FROM names WHERE owner_id = ?", [user_id])
    cursor.execute("DELETE FROM tokens WHERE owner_id = ?", [user_id])
    delete_user_entry(cursor, user_id)
    cursor.execute("DELETE FROM users WHERE id = ?", [user_id])
    # An earlier erasure that retained their cases is superseded.
    cursor.execute("DELETE FROM erasures WHERE id = ?", [user_id])
    clear_audit_content(cursor, [user_id])


def clear_audit_content(cursor: Cursor, subject_ids: Sequence[str]) -> None:
    """Delete the content and salt of the audit records about `subject_ids`."""
    cursor.execute(f"{_CLEAR_CONTENT_SQL} subject_id IN ?::VARCHAR[]", [list(subject_ids)])


def delete_heartbeats(cursor: Cursor, devices: Sequence[str]) -> None:
    """Delete the heartbeats of `devices`."""
    cursor.execute("DELETE FROM heartbeats WHERE id IN ?::VARCHAR[]", [list(devices)])


def has_expired_records(cursor: Cursor, before: datetime, held_user_ids: Sequence[str]) -> bool:
    """Return whether `delete_expired` would clear any audit record."""
    condition = _EXPIRED_CONDITION.format(time="recorded_at", user="subject_id")
    query = f"SELECT count(*) FROM audit WHERE content IS NOT NULL AND kind IN $3 AND {condition}"
    return bool(fetch_scalar(cursor, query, [before, list(held_user_ids), list(EXPIRING_KINDS)]))


def delete_expired(cursor: Cursor, before: datetime, held_user_ids: Sequence[str]) -> int:
    """Delete the logins received before `before`, except those on hold. Return their count."""
    parameters = [before, list(held_user_ids)]
    logins = (
        f"purpose = 'login' AND {_EXPIRED_CONDITION.format(time='received_at', user='user_id')}"
    )
    # Delete only the entry logged with the login: later entries belong to unexpired records.
    adapted = f"(attempt_seq, logged_at) IN (SELECT seq, received_at FROM attempts WHERE {logins})"
    delete_preserving_sequence(
        cursor, ProfileLogEntry, f"action = 'learn' AND {adapted}", parameters
    )
    decisions = _EXPIRED_CONDITION.format(time="decided_at", user="user_id")
    delete_preserving_sequence(cursor, Decision, decisions, parameters)
    delete_expired_cases(cursor, before, held_user_ids)
    records = _EXPIRED_CONDITION.format(time="recorded_at", user="subject_id")
    cursor.execute(
        f"{_CLEAR_CONTENT_SQL} kind IN $3 AND {records}",
        [*parameters, list(EXPIRING_KINDS)],
    )
    cursor.execute("DELETE FROM heartbeats WHERE seen_at < ?", [before])
    login_count = delete_preserving_sequence(cursor, Attempt, logins, parameters)
    credentials.delete_orphaned_timings(cursor)
    return login_count
