"""One database transaction, with the audit events that are committed in it."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import Actor
from store.audit import chain
from store.audit.chain import AuditEvent, AuditKind, ChainHead
from store.database import Cursor
from store.profile_log import ProfileAction, ProfileLogEntry
from store.rows import Row, get_last_seq


class UnitOfWork:
    """A write transaction by `actor`, timestamped `now`. See `AppContext.begin_unit_of_work`.

    `previous` is the unit of work committed immediately before. Its sequence numbers and audit
    head are reused, which saves querying them. `clock_offset` moves `now` to the database's clock,
    so that all servers' timestamps are in commit order.
    """

    def __init__(
        self,
        cursor: Cursor,
        actor: Actor,
        previous: UnitOfWork | None = None,
        *,
        clock_offset: timedelta = timedelta(),
    ) -> None:
        self.cursor = cursor
        self.actor = actor
        self.now = get_utc_now() + clock_offset
        self.changed_user_ids: set[str] = set()
        self._events: list[AuditEvent] = []
        self._last_seq: dict[type[Row], int] = dict(previous._last_seq) if previous else {}
        self._head: ChainHead | None = previous._head if previous else None

    def allocate_seq(self, row_type: type[Row]) -> int:
        """Return the next unused sequence number in the table of `row_type`."""
        if row_type not in self._last_seq:
            self._last_seq[row_type] = get_last_seq(self.cursor, row_type)
        self._last_seq[row_type] += 1
        return self._last_seq[row_type]

    def create_log_entries(
        self, user_id: str, action: ProfileAction, seqs: Iterable[int]
    ) -> list[ProfileLogEntry]:
        """Return a profile log entry per attempt in `seqs`, to pass to `add_audit_event`.

        The user's cached state is invalidated on commit.
        """
        self.changed_user_ids.add(user_id)
        return [
            ProfileLogEntry(self.allocate_seq(ProfileLogEntry), user_id, action, seq, self.now)
            for seq in seqs
        ]

    def add_audit_event(
        self,
        kind: AuditKind,
        subject_id: str | None = None,
        *,
        rows: Sequence[Row] = (),
        by: Actor | None = None,
        **details: Any,
    ) -> None:
        """Queue an audit event that covers `rows`, attributed to `by` or else to `actor`.

        `rows` are inserted by `flush`, and cannot be read back before it.
        """
        self._events.append(
            AuditEvent(kind, (by or self.actor).id, self.now, subject_id, details, rows)
        )

    def flush(self) -> None:
        """Insert the queued events and their rows, extending the hash chain."""
        if self._events:
            self._head = chain.append_events(self.cursor, self._events, self._head)
            self._events = []
