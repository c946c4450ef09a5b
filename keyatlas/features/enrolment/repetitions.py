"""An in-memory cache of enrolling users' repetitions, so that a new entry queries none of them."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from store import enrolments
from store.attempts import Attempt

MIN_SITTING_GAP = timedelta(minutes=30)
MAX_CACHED_USERS = 100


def get_typing_time(attempt: Attempt | enrolments.AttemptMetadata) -> datetime:
    """Return when `attempt` was typed: its `typed_at`, but never later than its receipt.

    An agent may upload an attempt days after it was typed.
    """
    return min(attempt.typed_at or attempt.received_at, attempt.received_at)


@dataclass(frozen=True)
class Repetitions:
    """A user's enrolment attempts, oldest first.

    `keys_ms` is (n, K, 2), and `sittings` has the sitting number of each row.
    """

    keys_ms: NDArray[np.float64]
    sittings: tuple[int, ...]
    latest: Attempt | None

    def __len__(self) -> int:
        return len(self.sittings)

    def get_sitting_number(self, time: datetime) -> int:
        """Return the number of the sitting that an entry typed at `time` belongs to."""
        if self.latest is None:
            return 1
        gap = abs(time - get_typing_time(self.latest))
        is_same_sitting = gap < MIN_SITTING_GAP and self.latest.recorder != "file"
        return self.sittings[-1] if is_same_sitting else max(self.sittings) + 1

    @property
    def done_this_sitting(self) -> int:
        """The number of repetitions in the sitting that an entry typed now would join."""
        return self.sittings.count(self.get_sitting_number(get_utc_now()))

    def with_attempt(self, attempt: Attempt) -> Repetitions:
        """Return a copy with `attempt` appended."""
        keys_ms = np.concatenate([self.keys_ms, attempt.keys_ms[None]])
        return Repetitions(keys_ms, (*self.sittings, attempt.sitting or 0), attempt)


class RepetitionCache:
    """The repetitions of up to `MAX_CACHED_USERS` users.

    Any reload of the configuration tables, as by an erasure, invalidates the whole cache.
    """

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._tables = context.config.tables
        self._entries = LRUCache[str, Repetitions](MAX_CACHED_USERS)

    def get_repetitions(self, user_id: str) -> Repetitions:
        """Return the user's repetitions of the current password, loading them on a miss."""
        with self._lock:
            config = self._context.config
            if self._tables is not config.tables:
                self._tables, self._entries = config.tables, LRUCache(MAX_CACHED_USERS)
            entries = self._entries
            if (cached := entries.get(user_id)) is not None:
                return cached
        with self._context.database.read() as cursor:
            stored = enrolments.list_enrolment_attempts(cursor, user_id, config.password_version)
        key_count = config.password.key_count if config.password else 0
        keys_ms = np.array([attempt.keys_ms for attempt in stored], np.float64)
        loaded = Repetitions(
            keys_ms.reshape(len(stored), key_count, 2),
            tuple(attempt.sitting or 0 for attempt in stored),
            stored[-1] if stored else None,
        )
        with self._lock:
            # If an entry was stored during the read, the cache already has a newer value.
            return entries.setdefault(user_id, loaded)

    def invalidate(self, user_ids: Iterable[str]) -> None:
        """Remove the repetitions of `user_ids`, and discard any load that is in progress."""
        with self._lock:
            previous, self._entries = self._entries, LRUCache(MAX_CACHED_USERS)
            self._entries.update(previous)
            for user_id in user_ids:
                self._entries.pop(user_id, None)

    def put(self, user_id: str, repetitions: Repetitions) -> None:
        """Replace the user's repetitions. Call it under the write lock, after the commit."""
        with self._lock:
            self._entries[user_id] = repetitions
