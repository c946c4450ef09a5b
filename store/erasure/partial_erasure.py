"""Deletes a user's typing and logins, except the cases that a withdrawal must not destroy."""

from collections.abc import Collection

from store.attempts import Attempt, Decision
from store.audit import chain
from store.audit.chain import AuditKind, AuditRecord
from store.credentials import delete_user_credentials
from store.database import Cursor
from store.profile_log import ProfileLogEntry
from store.review.case_states import CASE_STATES, ReviewState
from store.review.deletion import delete_empty_cases, delete_orphaned_memberships
from store.review.reviews import Review
from store.rows import delete_preserving_sequence

RETAINED_STATES = (ReviewState.OPEN, ReviewState.SNOOZED, ReviewState.IMPOSTOR)
_DELETED_ROW_TYPES = (Attempt, Decision, ProfileLogEntry, Review)


def list_retained_cases(cursor: Cursor, user_id: str) -> list[int]:
    """Return the seqs of the user's cases that are unreviewed or confirmed as an impostor's."""
    query = f"SELECT seq FROM ({CASE_STATES}) AS states WHERE user_id = ? AND state IN ?"
    rows = cursor.execute(query, [user_id, list(RETAINED_STATES)]).fetchall()
    return sorted(seq for (seq,) in rows)


def delete_all_but_cases(cursor: Cursor, user_id: str, case_seqs: Collection[int]) -> None:
    """Delete the user's enrolment, profile, logins and reviews outside the cases `case_seqs`.

    An audit record and the rows that it covers are deleted together, so the trail verifies.
    """
    query = "SELECT seq FROM case_attempts WHERE case_seq IN ?"
    retained_seqs = {seq for (seq,) in cursor.execute(query, [list(case_seqs)]).fetchall()}
    records = [
        record
        for record in chain.list_records_by_subject(cursor, user_id)
        if record.content and not _is_retained(record, retained_seqs)
    ]
    covered_rows = [record.details.get("rows", {}) for record in records]
    for row_type in _DELETED_ROW_TYPES:
        ranges = (rows[row_type.TABLE] for rows in covered_rows if row_type.TABLE in rows)
        seqs = [seq for first, last, _ in ranges for seq in range(first, last + 1)]
        delete_preserving_sequence(cursor, row_type, "seq IN (SELECT unnest(?::BIGINT[]))", [seqs])
    cursor.execute(
        "UPDATE audit SET content = NULL, salt = NULL WHERE seq IN (SELECT unnest(?::BIGINT[]))",
        [[record.seq for record in records]],
    )
    delete_orphaned_memberships(cursor)
    delete_empty_cases(cursor)
    # Nobody can read them, so they are no evidence.
    delete_user_credentials(cursor, user_id)


def _is_retained(record: AuditRecord, attempt_seqs: Collection[int]) -> bool:
    match record.kind:
        case AuditKind.DECISION:
            return record.details["rows"][Attempt.TABLE][0] in attempt_seqs
        case AuditKind.REVIEW | AuditKind.ANNOTATION:
            # A note without an attempt belongs to a snooze, which a retained case may cite.
            return record.details["attempt"] is None or record.details["attempt"] in attempt_seqs
        case _:
            return record.kind not in (AuditKind.ENROLMENT, AuditKind.PROFILE)
