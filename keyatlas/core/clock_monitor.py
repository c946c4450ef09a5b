"""Detects jumps of the system clock, so that no record expires and no failure lapses early."""

import logging
import threading
import time
from datetime import datetime, timedelta
from typing import Any

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.permissions import SERVER_ACTOR
from model.verdict import FAILURE_WINDOW_S
from store.audit import chain
from store.audit.chain import AuditKind
from store.outages import find_server_heartbeat

MIN_JUMP = timedelta(minutes=1)
# A longer gap before a start is more likely a wrong clock than an outage.
MAX_OUTAGE = timedelta(days=365)
# A longer jump or downtime pauses expiry, until the server has run for the duration below.
MAX_GAP_WITHOUT_PAUSE = timedelta(days=1)
EXPIRY_PAUSE_DURATION = timedelta(days=7)

logger = logging.getLogger(__name__)


def get_monotonic_s() -> float:
    """Return the time on a clock that cannot be set. On Linux it includes time asleep."""
    return (
        time.clock_gettime(time.CLOCK_BOOTTIME)
        if hasattr(time, "CLOCK_BOOTTIME")
        else time.monotonic()
    )


class ClockMonitor:
    """Compares the wall clock with the monotonic clock, and at first with the stored times."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._clock_origin = get_utc_now() - timedelta(seconds=get_monotonic_s())
        self._reliable_from_s = 0.0
        self._unrecorded_gaps: list[tuple[str, timedelta]] = []
        with context.database.read() as cursor:
            latest, heartbeat = chain.search_records(cursor, 1), find_server_heartbeat(cursor)
        audit_gap = get_utc_now() - latest[0].recorded_at if latest else timedelta()
        # From the heartbeat, since a command may already have written records at the wrong time.
        downtime = get_utc_now() - heartbeat.seen_at if heartbeat else audit_gap
        if not -MIN_JUMP < audit_gap < MAX_OUTAGE:
            self._register_jump(audit_gap)
        elif downtime > MAX_GAP_WITHOUT_PAUSE:
            self._unrecorded_gaps.append(("downtime_s", downtime))

    def has_jumped_recently(self) -> bool:
        """Return whether a jump within `FAILURE_WINDOW_S` makes attempts' ages unreliable."""
        with self._lock:
            clock_origin = get_utc_now() - timedelta(seconds=get_monotonic_s())
            if abs(clock_origin - self._clock_origin) >= MIN_JUMP:
                self._register_jump(clock_origin - self._clock_origin)
            self._clock_origin = clock_origin
        return get_monotonic_s() < self._reliable_from_s

    def record_jumps(self) -> None:
        """Write an audit event for each jump or long downtime that has none yet."""
        with self._context.database.write_lock:
            self.has_jumped_recently()
            while self._unrecorded_gaps:
                field, duration = self._unrecorded_gaps[0]
                details: dict[str, Any] = {field: round(duration.total_seconds())}
                with self._context.begin_unit_of_work(
                    SERVER_ACTOR, alters_config=False
                ) as unit_of_work:
                    unit_of_work.add_audit_event(AuditKind.CLOCK, **details)
                del self._unrecorded_gaps[0]
                if duration > MAX_GAP_WITHOUT_PAUSE:
                    logger.warning(
                        "The clock is %.1f days ahead of when the server last ran, so expiry is "
                        "paused for %d days. If it is not %s now, set the clock right.",
                        duration / timedelta(days=1),
                        EXPIRY_PAUSE_DURATION.days,
                        f"{get_utc_now():%Y-%m-%d %H:%M} UTC",
                    )

    def get_expiry_pause(self) -> datetime | None:
        """Return the time at which expiry stands still, or None if it follows the clock.

        That is the start of the earliest gap after which the server has run for less than
        `EXPIRY_PAUSE_DURATION`. A server that is off every weekend thus still expires records.
        """
        with self._context.database.read() as cursor:
            records = chain.list_records_by_kind(cursor, AuditKind.CLOCK)
        gap_starts: list[datetime] = []
        run_end, uptime, total_shift = get_utc_now(), timedelta(), timedelta()
        for record in reversed(records):
            uptime += max(run_end - record.recorded_at, timedelta())
            if uptime >= EXPIRY_PAUSE_DURATION:
                break
            details = record.details
            shift = timedelta(seconds=details.get("jumped_s", 0) + details.get("downtime_s", 0))
            run_end, total_shift = record.recorded_at - shift, total_shift + shift
            if max(shift, total_shift) > MAX_GAP_WITHOUT_PAUSE:
                gap_starts.append(run_end)
        return min(get_utc_now(), *gap_starts) if gap_starts else None

    def get_trusted_time(self) -> datetime:
        """Return the time by which to delete records: the clock's, unless expiry is paused."""
        clock_time = (
            get_utc_now()
        )  # Read first, so that a jump during this call cannot go unchecked.
        self.record_jumps()
        return self.get_expiry_pause() or clock_time

    def _register_jump(self, jump: timedelta) -> None:
        self._unrecorded_gaps.append(("jumped_s", jump))
        self._reliable_from_s = get_monotonic_s() + FAILURE_WINDOW_S
        logger.error(
            "The system clock jumped %s by %s, to %s. If that is wrong, set it right: records "
            "carry its time, and old logins expire by it.",
            "forward" if jump > timedelta() else "back",
            timedelta(seconds=round(abs(jump.total_seconds()))),
            f"{get_utc_now():%Y-%m-%d %H:%M} UTC",
        )
