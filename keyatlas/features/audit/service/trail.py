"""Operations that search, export and annotate the audit trail."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.formatting import format_count
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.spreadsheet import to_csv
from keyatlas.core.validation import parse_time_zone
from keyatlas.features.review.reviewers import validate_note
from keyatlas.features.verification.login_view import get_login
from store.audit import chain
from store.audit.chain import AuditKind, AuditRecord
from store.database import Cursor

KINDS = tuple(kind.value for kind in AuditKind)
# Seals repeat, as digests, what the record before them says in words.
READABLE_KINDS = tuple(kind for kind in KINDS if kind != AuditKind.SEAL)
MAX_EXPORTED_RECORDS = 20_000
_EMPTIED_SUMMARY = "(erased or expired)"
# Words that a summary can show although its record's JSON lacks them.
_GENERATED_WORDS = "none entry entries"
_SEARCH_BATCH_SIZE = 500
# Shorter text would match random ids by chance.
_MIN_ID_PART_LENGTH = 6


@dataclass(frozen=True)
class TrailEntry:
    """An audit record with names in place of ids."""

    seq: int
    at: datetime
    kind: str
    actor: str
    subject: str | None
    # None once the content has been erased or has expired.
    details: dict[str, Any] | None
    attempt_seq: int | None

    @classmethod
    def from_record(cls, record: AuditRecord, config: ConfigSnapshot) -> TrailEntry:
        details = record.details
        decision_seqs = details.pop("rows", {}).get("decisions")
        return cls(
            seq=record.seq,
            at=record.recorded_at,
            kind=record.kind,
            actor=config.get_label(record.actor_id),
            subject=config.get_label(record.subject_id) if record.subject_id else None,
            details=None if record.content is None else details,
            attempt_seq=decision_seqs[0] if decision_seqs else details.get("attempt"),
        )

    @property
    def summary(self) -> str:
        """The record's content on one line."""
        if self.details is None:
            return _EMPTIED_SUMMARY
        fields = {
            name: value for name, value in self.details.items() if value not in (None, "", [], {})
        }
        leading = [
            str(fields.pop(name)) for name in ("action", "verdict", "note") if name in fields
        ]
        remaining = [
            f"{name.replace('_', ' ')}: {_format_value(value)}" for name, value in fields.items()
        ]
        return "; ".join([*leading, *remaining])


def _format_value(value: object) -> str:
    if isinstance(value, dict | list) and len(str(value)) > 100:
        return format_count(len(value), "entry", "entries")
    return str(value)


@dataclass(frozen=True)
class TrailQuery:
    """`about` and `by` take a name, or the id of an erased user or a token.

    `text` is looked for in a record's displayed kind, actor, subject and summary, and in its JSON.
    """

    kinds: tuple[str, ...] = ()
    about: str | None = None
    by: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    text: str | None = None
    before_seq: int | None = None


@operation(STAFF)
def search_trail(
    context: AppContext, actor: Actor, /, *, limit: int = 100, **query: Any
) -> list[TrailEntry]:
    """Return the matching records, newest first. `query` takes the fields of `TrailQuery`."""
    config = context.config
    with context.database.read() as cursor:
        records = _search(cursor, config, TrailQuery(**query), limit)
    return [TrailEntry.from_record(record, config) for record in records]


@operation(STAFF)
def export_trail(context: AppContext, actor: Actor, /, *, zone: str = "UTC", **query: Any) -> str:
    """Return the matching records as CSV, oldest first, with their heads and times in `zone`."""
    time_zone = parse_time_zone(zone)
    config = context.config
    with context.database.read() as cursor:
        records = _search(cursor, config, TrailQuery(**query), MAX_EXPORTED_RECORDS + 1)
    if len(records) > MAX_EXPORTED_RECORDS:
        raise InvalidInputError(
            f"More than {MAX_EXPORTED_RECORDS:,} records match. Choose a shorter period."
        )
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        unit_of_work.add_audit_event(AuditKind.EXPORT, what="audit trail", records=len(records))
    ids = {each for record in records for each in (record.actor_id, record.subject_id) if each}
    labels = {each: config.get_label(each) for each in ids}
    rows = (
        (
            record.seq,
            record.recorded_at,
            record.kind,
            labels[record.actor_id],
            labels.get(record.subject_id or ""),
            record.content,
            chain.ChainHead(record.seq, record.link),
        )
        for record in reversed(records)
    )
    return to_csv(["record", "time", "kind", "by", "about", "content", "head"], rows, time_zone)


@operation(STAFF)
def annotate_login(context: AppContext, actor: Actor, reference: str | int, note: str) -> None:
    """Add `note` to the login with this seq or client id."""
    note = _validate_required_note(note)
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        attempt = get_login(unit_of_work.cursor, reference).attempt
        unit_of_work.add_audit_event(
            AuditKind.ANNOTATION, attempt.user_id, attempt=attempt.seq, note=note
        )


@operation(STAFF)
def annotate_record(context: AppContext, actor: Actor, record_seq: int, note: str) -> None:
    """Add `note` to a record. A note on a decision's record is also a note on its login."""
    note = _validate_required_note(note)
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        records = chain.search_records(unit_of_work.cursor, 1, before_seq=record_seq + 1)
        if not records or records[0].seq != record_seq:
            raise NotFoundError(f"The trail has no record {record_seq}.")
        attempt_seq = TrailEntry.from_record(records[0], context.config).attempt_seq
        unit_of_work.add_audit_event(
            AuditKind.ANNOTATION,
            records[0].subject_id,
            record=record_seq,
            attempt=attempt_seq,
            note=note,
        )


@operation(STAFF)
def list_login_notes(context: AppContext, actor: Actor, reference: str | int) -> list[TrailEntry]:
    """Return the notes on the login with this seq or client id, oldest first."""
    with context.database.read() as cursor:
        attempt = get_login(cursor, reference).attempt
        notes = chain.list_annotations(cursor, attempt.seq)
    return [TrailEntry.from_record(record, context.config) for record in notes]


def _search(
    cursor: Cursor, config: ConfigSnapshot, query: TrailQuery, limit: int
) -> list[AuditRecord]:
    filters: dict[str, Any] = {
        "kinds": query.kinds or READABLE_KINDS,
        "subject_ids": config.find_ids(query.about) if query.about else (),
        "actor_ids": config.find_ids(query.by) if query.by else (),
    }
    search: Callable[..., list[AuditRecord]] = partial(
        chain.search_records,
        cursor,
        start=query.start,
        end=query.end,
        before_seq=query.before_seq,
        **filters,
    )
    if not query.text:
        return search(limit)
    text = query.text.lower()
    records = _search_summaries(search, config, text, limit)
    if text in _EMPTIED_SUMMARY:
        records += search(limit, emptied=True)
    ids = [id_ for id_, label in config.labels.items() if text in label.lower()]
    kinds = [kind for kind in KINDS if text in kind.replace("_", " ")]
    for name, matches in (("kinds", kinds), ("subject_ids", ids), ("actor_ids", ids)):
        if allowed := [each for each in matches if not filters[name] or each in filters[name]]:
            records += search(limit, **{name: allowed})
    if len(text) >= _MIN_ID_PART_LENGTH:  # an actor or subject with no name is shown as its id
        records += search(limit, id_part=text)
    by_seq = {record.seq: record for record in records}
    return [by_seq[seq] for seq in sorted(by_seq, reverse=True)[:limit]]


def _search_summaries(
    search: Callable[..., list[AuditRecord]], config: ConfigSnapshot, text: str, limit: int
) -> list[AuditRecord]:
    """Return the newest records, `limit` or more if they exist, whose summary or JSON has `text`.

    A summary is not stored, so SQL selects by the words of `text` and the rest is compared here.
    """
    words = re.findall(r"[^\W_]+", re.sub(r"[\d,]+(?= e)", "", text))  # less the N of "N entries"
    terms = [word for word in words if word not in _GENERATED_WORDS]
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    records: list[AuditRecord] = []
    batch = search(_SEARCH_BATCH_SIZE, terms=terms)
    while True:
        records += [
            record
            for record in batch
            if escaped in (record.content or "").lower()
            or text in TrailEntry.from_record(record, config).summary.lower()
        ]
        if len(records) >= limit or len(batch) < _SEARCH_BATCH_SIZE:
            return records
        batch = search(_SEARCH_BATCH_SIZE, terms=terms, before_seq=batch[-1].seq)


def _validate_required_note(note: str) -> str:
    if not (note := validate_note(note)):
        raise InvalidInputError("The note is empty.")
    return note
