"""A sliding-window rate limit, for password guesses and other requests that must stay rare."""

import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import timedelta

from keyatlas.core.errors import RateLimitError
from store import cluster
from store.database import Cursor, Database, SharedDatabase

WINDOW_S = 15 * 60


class RateLimiter:
    """Counts each request before it is processed, so that concurrent requests count too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._times_by_key: dict[str, deque[float]] = {}

    def consume(self, limits: Mapping[str, int], description: str) -> None:
        """Count one request against each key in `limits`, its maximum within `WINDOW_S`.

        If any key is at its limit, counts nothing and raises `RateLimitError`. `description` names
        the requests in that message, in the plural.
        """
        now_s = time.monotonic()
        with self._lock:
            self._times_by_key = {
                key: times
                for key, times in self._times_by_key.items()
                if times and now_s - times[-1] < WINDOW_S
            }
            for key, limit in limits.items():
                times = self._times_by_key.setdefault(key, deque(maxlen=limit))
                if len(times) == limit and (wait_s := times[0] + WINDOW_S - now_s) > 0:
                    raise _create_limit_error(description, wait_s)
            for key in limits:
                self._times_by_key[key].append(now_s)

    def release(self, key: str) -> None:
        """Remove the latest request of `key` from the count."""
        with self._lock:
            if times := self._times_by_key.get(key):
                times.pop()

    def reset(self, key: str) -> None:
        """Remove all requests of `key` from the count."""
        with self._lock:
            self._times_by_key.pop(key, None)


class SharedRateLimiter(RateLimiter):
    """A `RateLimiter` whose counts are in `database`, under `name`, and hold on every server."""

    def __init__(self, database: SharedDatabase, name: str) -> None:
        super().__init__()
        self._database = database
        self._name = name

    def consume(self, limits: Mapping[str, int], description: str) -> None:
        with _open_counts(self._database) as cursor:
            for key, limit in limits.items():
                ages_s = cluster.list_request_ages_s(cursor, self._compute_digest(key))
                if len(ages_s) >= limit and (wait_s := WINDOW_S - ages_s[limit - 1]) > 0:
                    raise _create_limit_error(description, wait_s)
            for key in limits:
                cluster.add_request(cursor, self._compute_digest(key))

    def release(self, key: str) -> None:
        with _open_counts(self._database) as cursor:
            cluster.delete_latest_requests(cursor, self._compute_digest(key), 1)

    def reset(self, key: str) -> None:
        with _open_counts(self._database) as cursor:
            cluster.delete_latest_requests(cursor, self._compute_digest(key), None)

    def _compute_digest(self, key: str) -> int:
        # Truncated, because a key can hold a password that was typed into a name field.
        return int.from_bytes(hashlib.sha256(f"{self._name} {key}".encode()).digest()[:3])


def create_rate_limiter(database: Database, name: str) -> RateLimiter:
    """Return a limiter that counts the requests of every server on `database`."""
    if isinstance(database, SharedDatabase):
        return SharedRateLimiter(database, name)
    return RateLimiter()


def delete_expired_requests(database: Database) -> None:
    """Delete the stored requests that are older than `WINDOW_S`."""
    if isinstance(database, SharedDatabase):
        with _open_counts(database) as cursor:
            cluster.delete_old_requests(cursor, timedelta(seconds=WINDOW_S))


def _open_counts(database: SharedDatabase) -> AbstractContextManager[Cursor]:
    return database.write_independently("rate limits")


def _create_limit_error(description: str, wait_s: float) -> RateLimitError:
    return RateLimitError(f"Too many {description}. Try again in {math.ceil(wait_s / 60)} min.")
