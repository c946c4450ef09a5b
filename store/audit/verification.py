"""Verifies the audit hash chain, and the rows of every audited table against it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from store.attempts import Attempt, Decision
from store.audit import chain
from store.audit.chain import EXPIRING_KINDS, AuditKind, AuditRecord, ChainHead
from store.audit.seals import SealVerifier
from store.config_tables import load_config_tables
from store.credentials import iter_seal_problems
from store.database import Cursor
from store.profile_log import ProfileLogEntry
from store.review.verification import AUDITED_ROW_NAMES, find_case_problems
from store.rows import STREAM_ROWS, Row, stream_rows

MAX_PROBLEM_COUNT = 100
_ROW_NAMES: dict[type[Row], str] = {
    Attempt: "attempt",
    Decision: "decision",
    ProfileLogEntry: "profile log entry",
    **AUDITED_ROW_NAMES,
}
# Raised by parsing the content of a forged record.
_MALFORMED_CONTENT_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class ChainReport:
    """The result of a verification. `emptied` counts the records without content."""

    head: ChainHead
    records: int
    emptied: int
    problems: tuple[str, ...]
    # The entry of `problems` about `earlier_head`, which may only have been mistyped.
    head_problem: str | None = None

    @property
    def intact(self) -> bool:
        return not self.problems


def verify_chain(
    cursor: Cursor,
    earlier_head: ChainHead | None = None,
    on_progress: Callable[[int], None] = lambda seq: None,
) -> ChainReport:
    """Verify every record and audited row, and report up to `MAX_PROBLEM_COUNT` problems.

    The chain must contain `earlier_head`. `on_progress` is called periodically with the current
    `seq`.
    """
    verifier = _ContentVerifier(cursor)
    head = ChainHead(0, chain.GENESIS_LINK)
    problems: list[str] = []
    record_count = emptied_count = 0
    for record in stream_rows(cursor, AuditRecord):
        problems += _find_link_problems(record, head)
        try:
            problems += verifier.find_record_problems(record)
        except _MALFORMED_CONTENT_ERRORS:
            problems.append(f"The content of record {record.seq} is not what keyatlas writes.")
        if record_count % STREAM_ROWS == 0:
            on_progress(record.seq)
        record_count += 1
        emptied_count += record.content is None
        head = ChainHead(record.seq, record.link)
        del problems[MAX_PROBLEM_COUNT:]
    problems += verifier.find_final_problems()
    head_problem = find_head_problem(cursor, earlier_head) if earlier_head else None
    if head_problem:
        problems.insert(0, head_problem)
    return ChainReport(
        head, record_count, emptied_count, tuple(problems[:MAX_PROBLEM_COUNT]), head_problem
    )


def find_head_problem(cursor: Cursor, head: ChainHead) -> str | None:
    """Return why the trail does not hold `head`, or None if a record has that number and link."""
    records = chain.search_records(cursor, 1, before_seq=head.seq + 1)
    if head == (
        ChainHead(records[0].seq, records[0].link) if records else ChainHead(0, chain.GENESIS_LINK)
    ):
        return None
    cause = (
        "its end was cut off" if head.seq > chain.get_chain_head(cursor).seq else "it was rewritten"
    )
    return (
        f"Head {head.seq} is unknown to this trail. Check that it was copied exactly, from this "
        f"deployment. If it was, the trail was restored from a backup or {cause}."
    )


def _find_link_problems(record: AuditRecord, previous: ChainHead) -> Iterator[str]:
    header = (record.seq, record.recorded_at, record.kind, record.actor_id, record.subject_id)
    if record.seq == previous.seq + 2:
        yield f"Record {previous.seq + 1} was removed."
    elif record.seq != previous.seq + 1:
        yield f"Records {previous.seq + 1} to {record.seq - 1} were removed."
    elif chain.compute_link(previous.link, *header, record.digest) != record.link:
        yield f"Record {record.seq} does not follow from the one before: it was edited or moved."


def _compute_record_digest(record: AuditRecord) -> bytes:
    return chain.compute_content_digest(record.salt or b"", record.content or "")


class _ContentVerifier:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._deletions = _DeletionIndex(cursor)
        self._seals = SealVerifier()
        self._deleted_credential_seqs: set[int] = set()
        self._tables = {row_type.TABLE: _TableVerifier(cursor, row_type) for row_type in _ROW_NAMES}

    def find_record_problems(self, record: AuditRecord) -> Iterator[str]:
        resolve_digest = self._deletions.resolve_digest
        if record.content is None:
            if not self._deletions.is_deletion_recorded(record):
                yield f"Record {record.seq} was emptied, but by no erasure or expiry."
        elif _compute_record_digest(record).hex() != resolve_digest(record.digest.hex()):
            yield f"The content of record {record.seq} was edited."
        elif record.kind == AuditKind.SEAL:
            yield from self._seals.apply_seal(record)
        else:
            details = record.details
            if credential_seq := details.get("deleted_credential"):
                self._deleted_credential_seqs.add(credential_seq)
            for table, (first, last, digest) in details.get("rows", {}).items():
                yield from self._tables[table].check(
                    record.seq, first, last, resolve_digest(digest)
                )

    def find_final_problems(self) -> Iterator[str]:
        for verifier in self._tables.values():
            yield from verifier.find_unaudited_before(None)
        yield from self._seals.compare(load_config_tables(self._cursor))
        yield from find_case_problems(self._cursor)
        seal_problems = iter_seal_problems(
            self._cursor, self._deleted_credential_seqs, self._deletions.erased_ids
        )
        yield from islice(seal_problems, MAX_PROBLEM_COUNT)


class _DeletionIndex:
    """The erasures, expiries and redactions that the chain records, and therefore permits."""

    def __init__(self, cursor: Cursor) -> None:
        self._erasure_seqs: dict[str | None, int] = {}
        self._replacements: dict[str, str] = {}
        self._expiries: list[tuple[int, datetime, list[str]]] = []
        for kind in (AuditKind.ERASURE, AuditKind.EXPIRY):
            for record in chain.list_records_by_kind(cursor, kind):
                if _compute_record_digest(record) == record.digest:
                    try:
                        self._add_record(record)
                    except _MALFORMED_CONTENT_ERRORS:
                        continue

    @property
    def erased_ids(self) -> set[str | None]:
        return set(self._erasure_seqs)

    def _add_record(self, record: AuditRecord) -> None:
        details = record.details
        if record.kind == AuditKind.EXPIRY:
            self._expiries.insert(
                0, (record.seq, datetime.fromisoformat(details["before"]), details["held"])
            )
            return
        for subject_id in (record.subject_id, *details.get("accounts", [])):
            self._erasure_seqs.setdefault(subject_id, record.seq)
        self._replacements.update(details.get("redacted", {}))

    def is_deletion_recorded(self, record: AuditRecord) -> bool:
        if record.seq < self._erasure_seqs.get(record.subject_id, 0):
            return True
        return record.kind in EXPIRING_KINDS and any(
            record.seq < seq and record.recorded_at < before and record.subject_id not in held
            for seq, before, held in self._expiries
        )

    def resolve_digest(self, digest: str) -> str:
        """Return the digest that replaces `digest` after any number of redactions."""
        seen = set()
        while digest in self._replacements and digest not in seen:
            seen.add(digest)
            digest = self._replacements[digest]
        return digest


class _TableVerifier:
    """Iterates over one table in step with the audit records that cover its rows."""

    def __init__(self, cursor: Cursor, row_type: type[Row]) -> None:
        self._name = _ROW_NAMES[row_type]
        self._rows: Iterator[Any] = stream_rows(cursor, row_type)
        self._next = next(self._rows, None)

    def check(self, record_seq: int, first: int, last: int, digest: str) -> list[str]:
        problems = self.find_unaudited_before(first)
        rows = self._take_before(last + 1)
        subject = f"{self._name} {first}" if first == last else f"{self._name} of {first} to {last}"
        subject = subject.capitalize() if first == last else f"Some {subject}"
        if len(rows) <= last - first:
            problems.append(f"{subject}, which record {record_seq} vouches for, was removed.")
        elif chain.compute_rows_digest(rows) != digest:
            problems.append(f"{subject}, which record {record_seq} vouches for, was edited.")
        return problems

    def find_unaudited_before(self, seq: int | None) -> list[str]:
        rows = self._take_before(seq)
        return [
            f"No record vouches for {self._name} {row.seq}." for row in rows[:MAX_PROBLEM_COUNT]
        ]

    def _take_before(self, seq: int | None) -> list[Any]:
        rows = []
        while self._next is not None and (seq is None or self._next.seq < seq):
            rows.append(self._next)
            self._next = next(self._rows, None)
        return rows
