"""Removes an erased user's name from selected texts in other users' records.

`Replacements` map the digest of each original to that of its redacted form. Once the erasure's
audit record holds them, verification accepts the new text, but only if the original was authentic.
"""

import json
import secrets
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from store.attempts import Attempt
from store.audit import chain
from store.audit.chain import AuditRecord
from store.database import Cursor
from store.erasure.mentions import CASE_LABELS, FREE_TEXT_DETAILS, LabelValue
from store.rows import insert, select

Redact = Callable[[str], str]
Replacements = dict[str, str]


def redact_labels(cursor: Cursor, labels: Collection[LabelValue], redact: Redact) -> Replacements:
    """Rewrite `labels` in attempts and cases, and return the replaced digests.

    An attempt with labels has its own audit record, whose row digest is therefore that attempt's.
    """
    originals: dict[int, Attempt] = {}
    redacted: dict[int, Attempt] = {}
    for label in labels:
        clause = f"WHERE {label.column} = ? AND user_id IS NOT DISTINCT FROM ?"
        parameters = [label.text, label.user_id]
        changes: dict[str, Any] = {label.column: redact(label.text)}
        for attempt in select(cursor, Attempt, clause, parameters):
            originals[attempt.seq] = attempt
            redacted[attempt.seq] = replace(redacted.get(attempt.seq, attempt), **changes)
        if label.column in CASE_LABELS:
            statement = f"UPDATE cases SET {label.column} = ? {clause}"
            cursor.execute(statement, [redact(label.text), *parameters])
    cursor.execute("DELETE FROM attempts WHERE seq IN ?::BIGINT[]", [list(redacted)])
    insert(cursor, [redacted[seq] for seq in sorted(redacted)])
    return {
        chain.compute_rows_digest([originals[seq]]): chain.compute_rows_digest([attempt])
        for seq, attempt in redacted.items()
    }


def redact_records(cursor: Cursor, records: Iterable[AuditRecord], redact: Redact) -> Replacements:
    """Rewrite the free text in the content of `records`, and return the replaced digests."""
    replacements = {}
    for record in records:
        details = {
            name: redact(value) if name in FREE_TEXT_DETAILS and isinstance(value, str) else value
            for name, value in record.details.items()
        }
        # With the old salt, the old digest would confirm a guess at the name.
        text, salt = json.dumps(details, ensure_ascii=False), secrets.token_bytes(16)
        cursor.execute(
            "UPDATE audit SET content = ?, salt = ? WHERE seq = ?", [text, salt, record.seq]
        )
        old_digest = chain.compute_content_digest(record.salt or b"", record.content or "")
        replacements[old_digest.hex()] = chain.compute_content_digest(salt, text).hex()
    return replacements


def set_incident_subject(cursor: Cursor, incident_seq: int, subject: str) -> None:
    """Replace the subject of the incident `incident_seq`."""
    cursor.execute("UPDATE incidents SET subject = ? WHERE seq = ?", [subject, incident_seq])
