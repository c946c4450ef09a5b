"""Locks that all processes on one PostgreSQL database share."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from store.engines.postgres_connections import Connection, ConnectionPool

POLL_INTERVAL_S = 0.1


def compute_lock_key(name: str) -> int:
    """Return the 56-bit advisory lock key of `name`."""
    return int.from_bytes(hashlib.sha256(f"keyatlas {name}".encode()).digest()[:7])


class AdvisoryLock:
    """A reentrant `Lock` on a session of its own, so that the holder's death releases it.

    Args:
        on_acquire: called after the outermost acquisition.
        on_release: called before the outermost release.
        queued: wait in PostgreSQL's queue, which is fair and prompt but ends at `lock_timeout`.
            Otherwise the lock is polled, for any length of time.

    Attributes:
        local: the thread lock that is taken first.
        connection: the session that holds the lock, or None.
    """

    def __init__(
        self,
        pool: ConnectionPool,
        name: str,
        on_acquire: Callable[[], None],
        on_release: Callable[[], None] = lambda: None,
        *,
        queued: bool = False,
    ) -> None:
        self.local = threading.RLock()
        self.connection: Connection | None = None
        self._pool = pool
        self._key = compute_lock_key(name)
        self._on_acquire = on_acquire
        self._on_release = on_release
        self._queued = queued
        self._depth = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        """Return whether the lock was acquired. Raise `StoreError` during an outage."""
        deadline_s = time.monotonic() + max(timeout, 0) if timeout >= 0 or not blocking else None
        if not self.local.acquire(blocking, timeout):
            return False
        self._depth += 1
        is_acquired = False
        try:
            if self._depth == 1:
                if not self._lock_session(deadline_s):
                    return False
                self._on_acquire()
            is_acquired = True
        finally:
            if not is_acquired:
                self._unlock()
        return True

    def release(self) -> None:
        """Undo one acquisition."""
        try:
            if self._depth == 1:
                self._on_release()
        finally:
            self._unlock()

    def is_held(self) -> bool:
        """Return whether the session that acquired the lock is still open."""
        with suppress(psycopg.Error):
            return self.connection is not None and bool(self.connection.execute("SELECT 1"))
        return False

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, error_type: Any, error: Any, traceback: Any, /) -> None:
        self.release()

    def _lock_session(self, deadline_s: float | None) -> bool:
        is_queued = self._queued and deadline_s is None
        function = "pg_advisory_lock" if is_queued else "pg_try_advisory_lock"
        with self._pool.translate_errors():
            while True:
                connection, result = self._pool.acquire(f"SELECT {function}({self._key})")
                if is_queued or result.fetchone() == (True,):
                    self.connection = connection
                    return True
                self._pool.release(connection)
                if deadline_s is not None and time.monotonic() >= deadline_s:
                    return False
                time.sleep(POLL_INTERVAL_S)

    def _unlock(self) -> None:
        self._depth -= 1
        try:
            if not self._depth and (connection := self.connection):
                self.connection = None
                try:
                    connection.execute("SELECT pg_advisory_unlock_all()")
                except psycopg.Error:
                    self._pool.discard(connection)
                else:
                    self._pool.release(connection)
        finally:
            self.local.release()
