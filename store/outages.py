"""Server outages, and the heartbeat from which they are detected."""

from dataclasses import dataclass
from datetime import datetime

from store.database import Cursor
from store.rows import Row, insert, select


@dataclass(frozen=True)
class Outage(Row):
    TABLE = "outages"
    seq: int
    began_at: datetime | None
    ended_at: datetime
    cause: str


@dataclass(frozen=True)
class ServerHeartbeat(Row):
    TABLE = "server_pulse"
    seen_at: datetime
    stopped: bool


def list_outages_between(cursor: Cursor, start: datetime, end: datetime) -> list[Outage]:
    """Return the outages that overlap the period from `start` to `end`, oldest first."""
    clause = "WHERE ended_at > ? AND (began_at IS NULL OR began_at < ?) ORDER BY seq"
    return select(cursor, Outage, clause, [start, end])


def find_server_heartbeat(cursor: Cursor) -> ServerHeartbeat | None:
    """Return the server's heartbeat, advanced to any later decision, or None."""
    query = """
        SELECT CASE WHEN stopped THEN seen_at ELSE greatest(seen_at, (
            SELECT decided_at FROM decisions WHERE seq = (SELECT max(seq) FROM decisions)
        )) END, stopped FROM server_pulse
    """
    return next((ServerHeartbeat(*row) for row in cursor.execute(query).fetchall()), None)


def save_server_heartbeat(cursor: Cursor, heartbeat: ServerHeartbeat) -> None:
    """Replace the server's heartbeat."""
    cursor.execute("DELETE FROM server_pulse")
    insert(cursor, [heartbeat])
