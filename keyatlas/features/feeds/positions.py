"""Positions in the event stream, and their encoding as cursors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.features.feeds.audit_rules import AlertRule, ChangeRule, Rule, build_audit_filter
from store import feeds
from store.attempts import Decision
from store.audit.chain import AuditRecord
from store.database import Cursor
from store.feeds import AuditCheckpoint, AuditFilter, FeedEpoch
from store.review.cases import CaseChange
from store.rows import Row, get_last_seq

START, NOW = "start", "now"
# A cursor that was stored with format 1 lacks the last number.
_CURSOR_PATTERN = re.compile(r"([0-9a-f]{8})" + r"-([0-9]{1,18})" * 3 + r"(?:-([0-9]{1,18}))?")


class Topic(StrEnum):
    LOGINS = "logins"
    ALERTS = "alerts"
    HEADS = "heads"
    CHANGES = "changes"


_SOURCES: dict[Topic, type[Row]] = {
    Topic.LOGINS: Decision,
    Topic.ALERTS: CaseChange,
    Topic.HEADS: AuditCheckpoint,
    Topic.CHANGES: AuditRecord,
}


@dataclass(frozen=True)
class StreamPosition:
    """The `seq` of the last consumed row of each topic. Its string form is the cursor.

    `Topic.CHANGES` holds the position in the audit trail, also for the alerts that come from it.
    """

    epoch_id: str
    seqs: Mapping[Topic, int]

    def __str__(self) -> str:
        return "-".join([self.epoch_id, *(str(self.seqs[topic]) for topic in Topic)])

    def advance(self, topic: Topic, seq: int) -> StreamPosition:
        """Return a copy with `topic` at `seq`."""
        return StreamPosition(self.epoch_id, {**self.seqs, topic: seq})


def validate_topics(names: Sequence[str]) -> list[Topic]:
    """Return `names` as topics in canonical order. Reject an empty list or an unknown name."""
    if not names or not set(names) <= set(Topic):
        raise InvalidInputError(f"Choose one or more of the topics {', '.join(Topic)}.")
    return [topic for topic in Topic if topic in names]


def get_end_seqs(cursor: Cursor) -> dict[Topic, int]:
    """Return the last `seq` of each topic."""
    return {topic: get_last_seq(cursor, row_type) for topic, row_type in _SOURCES.items()}


def parse_position(cursor: Cursor, text: str) -> StreamPosition:
    """Return the position for the cursor `text`. Raise `ConflictError` if it would skip events.

    A cursor from before a restore continues from the end of the backup, at the latest.
    """
    epochs = feeds.list_epochs(cursor)
    current_id = epochs[-1].id
    if text in (START, NOW):
        return StreamPosition(
            current_id, get_end_seqs(cursor) if text == NOW else dict.fromkeys(Topic, 0)
        )
    match = _CURSOR_PATTERN.fullmatch(text)
    if match is None:
        raise InvalidInputError(
            f"A cursor is `{START}`, `{NOW}`, or one that an earlier answer gave."
        )
    epoch_id, *numbers = match.groups()
    seqs = dict(zip(Topic, (int(each or epochs[0].audit_seq) for each in numbers), strict=True))
    epoch_ids = [epoch.id for epoch in epochs]
    if epoch_id in epoch_ids[:-1]:
        restored_seqs = _get_start_seqs(epochs[epoch_ids.index(epoch_id) + 1])
        return StreamPosition(
            current_id, {topic: min(seqs[topic], restored_seqs[topic]) for topic in Topic}
        )
    if epoch_id != current_id or any(
        seqs[topic] > end for topic, end in get_end_seqs(cursor).items()
    ):
        raise ConflictError(
            "This cursor is from another deployment, or from a later state of this one. "
            f"Begin again with the cursor `{START}` or `{NOW}`."
        )
    return StreamPosition(current_id, seqs)


def count_backlog(cursor: Cursor, position: StreamPosition, topics: Sequence[Topic]) -> int:
    """Return the number of events of `topics` after `position`."""
    seqs = position.seqs
    count = sum(
        feeds.count_rows_after(cursor, _SOURCES[topic], seqs[topic])
        for topic in topics
        if topic != Topic.CHANGES
    )
    return count + feeds.count_audit_records_after(
        cursor, seqs[Topic.CHANGES], get_audit_filter(topics)
    )


def get_audit_filter(topics: Sequence[Topic]) -> AuditFilter:
    """Return the filter for the audit records that are published on `topics`."""
    rule_types: dict[Topic, type[Rule]] = {Topic.ALERTS: AlertRule, Topic.CHANGES: ChangeRule}
    return build_audit_filter([rule_types[topic] for topic in topics if topic in rule_types])


def _get_start_seqs(epoch: FeedEpoch) -> dict[Topic, int]:
    return {
        Topic.LOGINS: epoch.login_seq,
        Topic.ALERTS: epoch.change_seq,
        Topic.HEADS: epoch.head_seq,
        Topic.CHANGES: epoch.audit_seq,
    }
