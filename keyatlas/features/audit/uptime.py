"""Records server outages from a heartbeat, so that those after a crash are known too."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.core.unit_of_work import UnitOfWork
from store.audit.chain import AuditKind
from store.errors import StoreError
from store.outages import Outage, ServerHeartbeat, find_server_heartbeat, save_server_heartbeat

HEARTBEAT_INTERVAL_S = 15.0
# A longer silence means that the machine slept, or that nothing could be written.
HEARTBEAT_TIMEOUT_S = 120.0

logger = logging.getLogger(__name__)


class Downtime(StrEnum):
    NOT_STARTED = "not_started"
    STOPPED = "stopped"
    CRASHED = "crashed"
    STALLED = "stalled"


def compute_downtime(heartbeat: ServerHeartbeat | None) -> Downtime:
    """Return the cause of the outage that followed the last stored `heartbeat`."""
    if heartbeat is None:
        return Downtime.NOT_STARTED
    return Downtime.STOPPED if heartbeat.stopped else Downtime.CRASHED


@contextmanager
def record_uptime(context: AppContext) -> Iterator[None]:
    """Record the start and stop of the server, and write heartbeats in between.

    On a shared database, an outage begins when the last server stops, and ends when one starts.
    """
    with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
        if context.cluster and context.cluster.register_server(unit_of_work.cursor):
            unit_of_work.add_audit_event(AuditKind.SERVER, action="joined")
        else:
            _end_outage(unit_of_work, "started")
    stopping = threading.Event()
    heartbeat_thread = threading.Thread(
        target=_write_heartbeats, args=(context, stopping), name="heartbeat", daemon=True
    )
    heartbeat_thread.start()
    try:
        yield
    finally:
        stopping.set()
        heartbeat_thread.join()
        with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
            if context.cluster and context.cluster.unregister_server(unit_of_work.cursor):
                unit_of_work.add_audit_event(AuditKind.SERVER, action="left")
            else:
                heartbeat = ServerHeartbeat(unit_of_work.now, stopped=True)
                save_server_heartbeat(unit_of_work.cursor, heartbeat)
                unit_of_work.add_audit_event(AuditKind.SERVER, action="stopped")


def _end_outage(unit_of_work: UnitOfWork, action: str, cause: Downtime | None = None) -> None:
    heartbeat = find_server_heartbeat(unit_of_work.cursor)
    began_at = heartbeat.seen_at if heartbeat else None
    cause = cause or compute_downtime(heartbeat)
    outage = Outage(unit_of_work.allocate_seq(Outage), began_at, unit_of_work.now, cause)
    unit_of_work.add_audit_event(
        AuditKind.SERVER, rows=[outage], action=action, down_since=began_at, cause=cause
    )
    save_server_heartbeat(unit_of_work.cursor, ServerHeartbeat(unit_of_work.now, stopped=False))


def _write_heartbeats(context: AppContext, stopping: threading.Event) -> None:
    seen_at = get_utc_now()
    while not stopping.wait(HEARTBEAT_INTERVAL_S):
        try:
            with context.database.write_lock:
                if (get_utc_now() - seen_at).total_seconds() > HEARTBEAT_TIMEOUT_S:
                    with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
                        _end_outage(unit_of_work, "resumed", Downtime.STALLED)
                with context.database.write() as cursor:
                    save_server_heartbeat(cursor, ServerHeartbeat(get_utc_now(), stopped=False))
            seen_at = get_utc_now()
        except StoreError as error:
            logger.error("Failed to write the server heartbeat: %s", error)
