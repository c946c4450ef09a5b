"""A cache of the latest logins and the last day's verdict counts, shared by all open pages."""

import threading
from collections import Counter, deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.visualisation.cache_key import compute_cache_key
from keyatlas.features.visualisation.map.login_positions import ProjectedLogin, project_logins
from model.verdict import Verdict
from store import activity

MAX_CACHED_LOGINS = 300
BUCKET_S = 10
COUNT_WINDOW = timedelta(days=1)


@dataclass(frozen=True)
class VerdictCounts:
    """The number of logins with each verdict in the time bucket that begins at `start`."""

    start: datetime
    accepted: int
    uncertain: int
    flagged: int
    unscored: int


class RecentLoginCache:
    """Reads new logins incrementally, and is cleared when `compute_cache_key` changes."""

    def __init__(self, context: VerificationContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._logins: deque[ProjectedLogin] = deque(maxlen=MAX_CACHED_LOGINS)
        self._counts_by_bucket: dict[int, Counter[str]] = {}
        self._last_read_seq = 0
        self._cache_key = 0

    def list_logins_after(self, seq: int) -> list[ProjectedLogin]:
        """Return the cached logins whose seq is greater than `seq`, oldest first."""
        with self._lock:
            self._refresh()
            return [each for each in self._logins if each.login.attempt.seq > seq]

    def count_verdicts(self, step_s: int, step_count: int) -> list[VerdictCounts]:
        """Return `step_count` buckets of `step_s` seconds, ending with the current one.

        `step_s` must be a multiple of `BUCKET_S`.
        """
        first_step = int(get_utc_now().timestamp()) // step_s - step_count + 1
        totals: list[Counter[str]] = [Counter() for _ in range(step_count)]
        with self._lock:
            self._refresh()
            for start_s in range(first_step * step_s, (first_step + step_count) * step_s, BUCKET_S):
                if start_s in self._counts_by_bucket:
                    totals[start_s // step_s - first_step].update(self._counts_by_bucket[start_s])
        return [
            VerdictCounts(
                datetime.fromtimestamp((first_step + index) * step_s, UTC),
                **{verdict.value: total[verdict] for verdict in Verdict},
            )
            for index, total in enumerate(totals)
        ]

    def _refresh(self) -> None:
        cache_key = compute_cache_key(self._context)
        if cache_key != self._cache_key:
            self._logins.clear()
            self._counts_by_bucket.clear()
            self._last_read_seq, self._cache_key = 0, cache_key
        last_seq = self._context.last_login_seq
        if last_seq <= self._last_read_seq:
            return
        with self._context.database.read() as cursor:
            logins = activity.list_latest_logins_after(
                cursor, self._last_read_seq, MAX_CACHED_LOGINS
            )
            bucket_counts = activity.count_verdicts_by_interval(
                cursor, self._last_read_seq, get_utc_now() - COUNT_WINDOW, BUCKET_S
            )
        self._logins.extend(project_logins(self._context, logins))
        self._last_read_seq = max([last_seq, *(login.attempt.seq for login in logins)])
        for start_s, verdict, count in bucket_counts:
            self._counts_by_bucket.setdefault(start_s, Counter())[verdict] += count
