"""Seals are audit records that make an external edit of the configuration tables detectable.

A seal holds the digest of each changed row before and after the change. A row that was edited in
the file matches neither its latest seal nor the "before" digest of its next one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from store.audit import chain
from store.audit.chain import AuditEvent, AuditKind, AuditRecord
from store.config_tables import ConfigTables
from store.database import Cursor
from store.identities import Name
from store.rows import Row

RowsByKey = Mapping[str, list[Any]]


@dataclass(frozen=True)
class _Setting(Row):
    value: Any


def _make_grouper(column: str) -> Callable[[list[Any]], RowsByKey]:
    return lambda rows: {str(getattr(row, column)): [row] for row in rows}


def _group_names_by_owner(names: list[Name]) -> RowsByKey:
    by_owner: dict[str, list[Name]] = {}
    for name in sorted(names, key=lambda each: (each.kind, each.match_key)):
        by_owner.setdefault(name.owner_id, []).append(name)
    return by_owner


# Token labels and the privacy contact are excluded: they may name a user who is erased later, and
# a digest would confirm a guess at that name.
_TABLES: dict[str, tuple[str, Callable[[Any], RowsByKey]]] = {
    "settings": (
        "setting",
        lambda values: {k: [_Setting(v)] for k, v in values.items() if k != "privacy_contact"},
    ),
    "passwords": ("password version", _make_grouper("version")),
    "thresholds": ("thresholds version", _make_grouper("version")),
    "models": ("model", _make_grouper("id")),
    "users": ("user", _make_grouper("id")),
    "accounts": ("account", _make_grouper("id")),
    "names": ("name of", _group_names_by_owner),
    "tokens": ("token", lambda rows: {row.id: [replace(row, label="")] for row in rows}),
    "erasures": ("erasure of", _make_grouper("id")),
    "policies": ("policy of", _make_grouper("id")),
}


def seal_changes(
    cursor: Cursor, before: ConfigTables, after: ConfigTables, actor_id: str, at: datetime
) -> None:
    """Append seals for the rows that differ between `before` and `after`, if any."""
    by_subject: dict[str | None, dict[str, list[str | None]]] = {}
    for table, key, old_digest, new_digest in _iter_changes(before, after):
        # A name's seal has its owner as subject, so that erasure clears it.
        subject_id = key if table == "names" and new_digest else None
        old_digest = None if table == "names" and not new_digest else old_digest
        by_subject.setdefault(subject_id, {})[f"{table}/{key}"] = [old_digest, new_digest]
    if by_subject:
        events = [AuditEvent(AuditKind.SEAL, actor_id, at, *item) for item in by_subject.items()]
        chain.append_events(cursor, events, chain.get_chain_head(cursor))


class SealVerifier:
    """Replays the seals to derive the expected digest of each configuration row."""

    def __init__(self) -> None:
        self._sealed_digests: dict[str, str] = {}

    def apply_seal(self, seal: AuditRecord) -> Iterator[str]:
        """Apply `seal`, and yield a problem for each row whose previous digest is unexpected."""
        for row, (old_digest, new_digest) in seal.details.items():
            expected = self._sealed_digests.pop(row, None)
            if (old_digest or new_digest) and old_digest != expected:
                subject = _describe_row(row)
                yield f"{subject} was changed outside keyatlas, before record {seal.seq}."
            if new_digest:
                self._sealed_digests[row] = new_digest

    def compare(self, tables: ConfigTables) -> Iterator[str]:
        """Yield a problem for each row of `tables` that differs from its latest seal."""
        actual = {
            f"{table}/{key}": digest
            for table, key, _, digest in _iter_changes(ConfigTables(), tables)
        }
        for row in sorted(actual.keys() | self._sealed_digests.keys()):
            if actual.get(row) != self._sealed_digests.get(row):
                change = "edited" if row in self._sealed_digests else "added"
                change = change if row in actual else "removed"
                yield f"{_describe_row(row)} was {change} outside keyatlas."


def _iter_changes(
    before: ConfigTables, after: ConfigTables
) -> Iterator[tuple[str, str, str | None, str | None]]:
    for table, (_, group_rows) in _TABLES.items():
        if getattr(before, table) != getattr(after, table):
            old_rows, new_rows = (
                group_rows(getattr(before, table)),
                group_rows(getattr(after, table)),
            )
            for key in {**old_rows, **new_rows}:
                if old_rows.get(key) != new_rows.get(key):
                    yield (
                        table,
                        key,
                        _compute_digest(old_rows.get(key)),
                        _compute_digest(new_rows.get(key)),
                    )


def _compute_digest(rows: list[Any] | None) -> str | None:
    return chain.compute_rows_digest(rows) if rows else None


def _describe_row(row: str) -> str:
    table, _, key = row.partition("/")
    return f"The {_TABLES[table][0]} {key}"
