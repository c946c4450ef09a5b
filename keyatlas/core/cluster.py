"""Keeps one process's caches consistent with the other processes on a shared database.

They are refreshed whenever a shared lock is acquired, so a writer never acts on stale state, and
every `POLL_INTERVAL_S` for readers.
"""

import logging
import threading
import time
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass

from store import cluster
from store.cluster import WritePosition
from store.database import Cursor, SharedDatabase
from store.errors import StoreError

POLL_INTERVAL_S = 0.1
# A request is not authenticated against a configuration that was last checked longer ago.
MAX_STALENESS_S = 0.9

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteChanges:
    """What other processes committed after the position `since`.

    Attributes:
        is_complete: False if the changes are unknown, so that every cache must be dropped.
        changed_user_ids: the users whose cached state a unit of work invalidated. Logins do not.
    """

    since: WritePosition
    until: WritePosition
    is_complete: bool
    alters_config: bool
    changed_user_ids: Set[str]


class Cluster:
    """Passes other processes' changes to `apply_changes`, under the local write lock.

    Create it while holding the write lock, with the caches up to date.

    Attributes:
        is_reachable: False from a failed poll until the next that succeeds.
    """

    def __init__(
        self, database: SharedDatabase, apply_changes: Callable[[Cursor, RemoteChanges], None]
    ) -> None:
        self.database = database
        self.is_reachable = True
        self._apply_changes = apply_changes
        # None if the caches are in an unknown state.
        self._position: WritePosition | None = self._read_position()
        self._failed_write_count = database.failed_write_count
        self._checked_at_s = time.monotonic()
        database.on_acquire, database.on_release = self.refresh, self._skip_own_writes

    @property
    def is_fresh(self) -> bool:
        """Whether the caches were up to date within the last `MAX_STALENESS_S`."""
        return time.monotonic() - self._checked_at_s < MAX_STALENESS_S

    def start_polling(self, closing: threading.Event) -> None:
        """Refresh in a background thread until `closing` is set."""
        threading.Thread(target=self._poll, args=(closing,), name="cluster", daemon=True).start()

    def refresh(self) -> None:
        """Apply what other processes have committed. Raise `StoreError` during an outage."""
        started_at_s = time.monotonic()
        if not self._is_current(self._read_position()):
            # The snapshot must be taken under the lock, or it could predate a local write.
            with self.database.local_write_lock:
                started_at_s = time.monotonic()
                if not self.database.is_writing:
                    self._apply_latest_changes()
        self._checked_at_s = max(self._checked_at_s, started_at_s)

    def register_server(self, cursor: Cursor) -> bool:
        """Record that this process serves. Return whether another server is running."""
        has_peers = self.unregister_server(cursor)
        cluster.register_server(cursor, self.database.process_id)
        return has_peers

    def unregister_server(self, cursor: Cursor) -> bool:
        """Record that this process does not serve. Return whether another server is running."""
        return cluster.retain_servers(cursor, self.database.list_other_processes()) > 0

    def _read_position(self) -> WritePosition:
        with self.database.read() as cursor:
            return cluster.get_write_position(cursor)

    def _is_current(self, position: WritePosition) -> bool:
        has_failed = self._failed_write_count != self.database.failed_write_count
        return position == self._position and not has_failed

    def _apply_latest_changes(self) -> None:
        with self.database.read() as cursor:
            until, failed_write_count = (
                cluster.get_write_position(cursor),
                self.database.failed_write_count,
            )
            if self._is_current(until):
                return
            # Unknown until the changes are applied in full.
            since, self._position = self._position, None
            if failed_write_count != self._failed_write_count:
                since = None
            commits = cluster.list_commits_after(cursor, since.revision) if since else []
            changes = RemoteChanges(
                since or until,
                until,
                is_complete=since is not None and len(commits) == until.revision - since.revision,
                alters_config=any(commit.alters_config for commit in commits),
                changed_user_ids={user_id for commit in commits for user_id in commit.user_ids},
            )
            self._apply_changes(cursor, changes)
        self._position, self._failed_write_count = until, failed_write_count

    def _skip_own_writes(self) -> None:
        """Advance the position before the write lock is released: the writer updated the caches."""
        was_known, position = self._position is not None, None
        with suppress(StoreError):
            position = self._read_position()
        self._position = position if was_known else None

    def _poll(self, closing: threading.Event) -> None:
        while not closing.wait(POLL_INTERVAL_S):
            try:
                self.refresh()
            except Exception as error:
                if self.is_reachable and not closing.is_set():
                    logger.error("Requests get 503 until the database answers. %s", error)
                self.is_reachable = False
            else:
                if not self.is_reachable:
                    logger.warning("The database answers again.")
                self.is_reachable = True
