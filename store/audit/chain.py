"""The audit hash chain: each link hashes the previous link and a salted digest of the content.

Erasure deletes a record's content and salt. The digest remains, so the chain still verifies, and
without the salt it reveals nothing.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from store.database import Cursor
from store.rows import Row, insert, select, select_latest, select_one

GENESIS_LINK = bytes(32)


class AuditKind(StrEnum):
    DECISION = "decision"
    ENROLMENT = "enrolment"
    PROFILE = "profile"
    USER = "user"
    CONSENT = "consent"
    ANNOTATION = "annotation"
    REVIEW = "review"
    SNOOZE = "snooze"
    SERVER = "server"
    CLOCK = "clock"
    SETTINGS = "settings"
    MODEL = "model"
    ACCOUNT = "account"
    TOKEN = "token"
    SIGN_IN = "sign_in"
    EXPORT = "export"
    BACKUP = "backup"
    ATTESTATION = "attestation"
    ERASURE = "erasure"
    SEAL = "seal"
    EXPIRY = "expiry"
    ALERT = "alert"
    ACCESS = "access"
    POLICY = "policy"


# The kinds whose content is cleared after the retention period.
EXPIRING_KINDS = (AuditKind.DECISION, AuditKind.ANNOTATION, AuditKind.REVIEW, AuditKind.SIGN_IN)


@dataclass(frozen=True)
class AuditEvent:
    """The input for one audit record. `details` never holds a name: `subject_id` identifies it.

    `rows` are the attempts, decisions and profile log entries that the event adds, consecutive
    within each table. They are stored with the record, whose content includes their digest.
    """

    kind: AuditKind
    actor_id: str
    at: datetime
    subject_id: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[Row] = ()


@dataclass(frozen=True)
class AuditRecord(Row):
    """One record of the chain. `content` and `salt` are None after erasure or expiry."""

    TABLE = "audit"
    seq: int
    recorded_at: datetime
    kind: str
    actor_id: str
    subject_id: str | None
    content: str | None
    salt: bytes | None
    digest: bytes
    link: bytes

    @property
    def details(self) -> dict[str, Any]:
        """The decoded content. Empty after erasure or expiry."""
        return dict(json.loads(self.content)) if self.content else {}


@dataclass(frozen=True)
class ChainHead:
    """The last record of the chain. Stored externally, it exposes later truncation or rewriting."""

    seq: int
    link: bytes

    def __str__(self) -> str:
        return f"{self.seq}:{self.link.hex()}"


def append_events(
    cursor: Cursor, events: Sequence[AuditEvent], known_head: ChainHead | None = None
) -> ChainHead:
    """Store `events` with their rows, and return the new head. `known_head` saves a query."""
    head = known_head or get_chain_head(cursor)
    records: list[AuditRecord] = []
    rows_by_table: dict[str, list[Row]] = {}
    for event in events:
        record = _build_record(event, head)
        records.append(record)
        head = ChainHead(record.seq, record.link)
        for row in event.rows:
            rows_by_table.setdefault(row.TABLE, []).append(row)
    for rows in rows_by_table.values():
        insert(cursor, rows)
    insert(cursor, records)
    return head


def get_chain_head(cursor: Cursor) -> ChainHead:
    """Return the current head, which has `seq` 0 if the chain is empty."""
    query = "SELECT seq, link FROM audit WHERE seq = (SELECT max(seq) FROM audit)"
    [last] = cursor.execute(query).fetchall() or [(0, GENESIS_LINK)]
    return ChainHead(*last)


def compute_content_digest(salt: bytes, content: str) -> bytes:
    """Return the SHA-256 digest of `salt` followed by `content`."""
    return hashlib.sha256(salt + content.encode()).digest()


def compute_link(
    previous: bytes, seq: int, at: datetime, kind: str, actor_id: str, subject_id: str | None,
    digest: bytes,
) -> bytes:  # fmt: skip
    """Return the SHA-256 link of a record, from the `previous` link, its header and `digest`."""
    header = _encode_canonical_json([seq, at, kind, actor_id, subject_id])
    return hashlib.sha256(previous + digest + header.encode()).digest()


def compute_rows_digest(rows: Iterable[Row]) -> str:
    """Return the SHA-256 digest of `rows` in hexadecimal.

    NULL columns are omitted, so that a later format can add a column without changing old digests.
    """
    populated = [
        {name: value for name, value in vars(row).items() if value is not None} for row in rows
    ]
    return hashlib.sha256(_encode_canonical_json(populated).encode()).hexdigest()


def search_records(
    cursor: Cursor,
    limit: int,
    *,
    kinds: Sequence[str] = (),
    subject_ids: Sequence[str] = (),
    actor_ids: Sequence[str] = (),
    start: datetime | None = None,
    end: datetime | None = None,
    terms: Sequence[str] = (),
    id_part: str | None = None,
    emptied: bool | None = None,
    before_seq: int | None = None,
) -> list[AuditRecord]:
    """Return up to `limit` records, newest first.

    Each of the lower-case `terms` must be in the content, and `id_part` in the actor's or subject's
    id. `emptied` selects by whether the content was erased or has expired.
    """
    conditions = {
        "kind IN ?": list(kinds) or None,
        "subject_id IN ?": list(subject_ids) or None,
        "actor_id IN ?": list(actor_ids) or None,
        "recorded_at >= ?": start,
        "recorded_at < ?": end,
        # The comment makes each key unique.
        **{
            f"strpos(lower(content), ?) > 0 /* {index} */": term for index, term in enumerate(terms)
        },
        "strpos(lower(concat_ws(' ', actor_id, subject_id)), ?) > 0": id_part,
        "(content IS NULL) = ?": emptied,
    }
    return select_latest(cursor, AuditRecord, conditions, limit, before_seq)


def list_records_by_kind(cursor: Cursor, kind: AuditKind) -> list[AuditRecord]:
    """Return the records of `kind`, oldest first."""
    return select(cursor, AuditRecord, "WHERE kind = ? ORDER BY seq", [kind])


def list_records_by_subject(cursor: Cursor, subject_id: str) -> list[AuditRecord]:
    """Return the records about `subject_id`, oldest first."""
    return select(cursor, AuditRecord, "WHERE subject_id = ? ORDER BY seq", [subject_id])


def list_annotations(cursor: Cursor, attempt_seq: int) -> list[AuditRecord]:
    """Return the annotation records on the attempt `attempt_seq`, oldest first."""
    notes = list_records_by_kind(cursor, AuditKind.ANNOTATION)
    return [note for note in notes if note.details.get("attempt") == attempt_seq]


def find_latest_record(cursor: Cursor, kind: AuditKind) -> AuditRecord | None:
    """Return the latest record of `kind`, or None."""
    return select_one(cursor, AuditRecord, "WHERE kind = ? ORDER BY seq DESC", [kind])


def _build_record(event: AuditEvent, head: ChainHead) -> AuditRecord:
    by_table: dict[str, list[Any]] = {}
    for row in event.rows:
        by_table.setdefault(row.TABLE, []).append(row)
    row_digests = {
        table: [rows[0].seq, rows[-1].seq, compute_rows_digest(rows)]
        for table, rows in by_table.items()
    }
    content = _encode_canonical_json(
        {**event.details, "rows": row_digests} if row_digests else event.details
    )
    salt = secrets.token_bytes(16)
    digest = compute_content_digest(salt, content)
    header = (head.seq + 1, event.at, event.kind, event.actor_id, event.subject_id)
    return AuditRecord(*header, content, salt, digest, compute_link(head.link, *header, digest))


def _encode_value(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


_encode_canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_encode_value
).encode
