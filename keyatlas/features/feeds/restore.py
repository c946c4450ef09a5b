"""Pauses the feeds after a restore, which may be a rehearsal and so must not send events."""

import secrets
from collections.abc import Collection
from dataclasses import replace

from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.feeds.checkpoints import CheckpointCause, record_checkpoint
from keyatlas.features.feeds.positions import get_end_seqs
from store import feeds
from store.audit.chain import AuditKind
from store.feeds import FeedEpoch
from store.rows import insert, update

PAUSED_AFTER_RESTORE = "after a restore"


def pause_feeds_after_restore(unit_of_work: UnitOfWork, removed_ids: Collection[str]) -> int:
    """Start a new epoch, delete `removed_ids`, pause the other feeds and return their count."""
    cursor, paused_count = unit_of_work.cursor, 0
    insert(
        cursor,
        [
            FeedEpoch(
                unit_of_work.allocate_seq(FeedEpoch),
                secrets.token_hex(4),
                *get_end_seqs(cursor).values(),
            )
        ],
    )
    record_checkpoint(cursor, CheckpointCause.RESTORED)
    for destination in feeds.list_destinations(cursor):
        if destination.id in removed_ids:
            feeds.delete_destination(cursor, destination.id)
            unit_of_work.add_audit_event(AuditKind.SETTINGS, destination.id, action="feed removed")
        else:
            update(cursor, replace(destination, paused=PAUSED_AFTER_RESTORE))
            unit_of_work.add_audit_event(AuditKind.SETTINGS, destination.id, action="feed paused")
            paused_count += 1
    return paused_count
