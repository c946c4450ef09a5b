"""Records the audit chain's head periodically. Once published, it exposes a later rewrite."""

import time
from enum import StrEnum

from keyatlas.core.clock import get_utc_now
from store.audit import chain
from store.database import Cursor, Database
from store.feeds import AuditCheckpoint
from store.rows import get_last_seq, insert

INTERVAL_S = 300.0


class CheckpointCause(StrEnum):
    STARTED = "started"
    INTERVAL = "interval"
    RESTORED = "restored"


def record_checkpoint(cursor: Cursor, cause: CheckpointCause) -> None:
    """Store the current head of the audit chain."""
    seq = get_last_seq(cursor, AuditCheckpoint) + 1
    insert(cursor, [AuditCheckpoint(seq, get_utc_now(), cause, str(chain.get_chain_head(cursor)))])


class CheckpointTimer:
    """Records a checkpoint even if the chain has not grown, so that a gap indicates an outage."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._recorded_at_s: float | None = None

    def record_if_due(self) -> None:
        """Record a checkpoint on the first call, and then every `INTERVAL_S`."""
        if self._recorded_at_s is None or time.monotonic() - self._recorded_at_s >= INTERVAL_S:
            with self._database.write() as cursor:
                record_checkpoint(
                    cursor,
                    CheckpointCause.INTERVAL if self._recorded_at_s else CheckpointCause.STARTED,
                )
            self._recorded_at_s = time.monotonic()
