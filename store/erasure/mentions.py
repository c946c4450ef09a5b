"""Finds texts that contain given names in the rows that senders and staff fill in.

The queries match substrings in any letter case. The caller applies word boundaries.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from store.audit.chain import AuditKind, AuditRecord
from store.database import Cursor
from store.rows import select

ATTEMPT_LABELS = ("id", "session", "device", "recorder", "source", "application")
# Copied from a case's attempts, which the copies can outlive. No audit record covers them.
CASE_LABELS = ("session", "device", "source", "application")
FREE_TEXT_DETAILS = ("note", "reason", "label", "was", "now")


@dataclass(frozen=True)
class LabelValue:
    """One value of one column, in all attempts and cases of one user."""

    column: str
    text: str
    user_id: str | None


def find_labels(cursor: Cursor, names: Sequence[str]) -> dict[LabelValue, int]:
    """Return the labels that contain one of `names`, each with its number of attempts."""
    counts: dict[LabelValue, int] = {}
    for table, columns in (("cases", CASE_LABELS), ("attempts", ATTEMPT_LABELS)):
        for column in columns:
            query = f"""
                SELECT {column}, user_id, count(*) FROM {table}
                WHERE {_build_condition(column, names)} GROUP BY 1, 2 ORDER BY 1, 2
            """
            for text, user_id, row_count in cursor.execute(query, list(names)).fetchall():
                counts[LabelValue(column, text, user_id)] = row_count if table == "attempts" else 0
    return counts


def find_records(cursor: Cursor, names: Sequence[str]) -> list[AuditRecord]:
    """Return the audit records, other than decisions, whose content contains one of `names`."""
    encoded_names = [json.dumps(name, ensure_ascii=False)[1:-1] for name in names]
    condition = _build_condition(
        f"CASE WHEN kind != '{AuditKind.DECISION}' THEN content END", names
    )
    return select(cursor, AuditRecord, f"WHERE {condition} ORDER BY seq", encoded_names)


def find_incidents(cursor: Cursor, names: Sequence[str]) -> list[tuple[int, str, list[str | None]]]:
    """Return the seq, subject and cases' user ids of incidents whose subject contains a name."""
    query = f"""
        SELECT incidents.seq, subject, array_agg(DISTINCT user_id)
        FROM incidents JOIN cases ON incident_seq = incidents.seq
        WHERE {_build_condition("subject", names)} GROUP BY 1, 2 ORDER BY 1
    """
    return cursor.execute(query, list(names)).fetchall()


def list_subjects_of_actor(cursor: Cursor, actor_id: str) -> list[str | None]:
    """Return the distinct subject ids of the audit records that `actor_id` caused."""
    query = "SELECT DISTINCT subject_id FROM audit WHERE actor_id = ?"
    return [subject_id for (subject_id,) in cursor.execute(query, [actor_id]).fetchall()]


def _build_condition(expression: str, names: Sequence[str]) -> str:
    return " OR ".join(f"strpos(lower({expression}), lower(?)) > 0" for _ in names)
