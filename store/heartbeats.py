"""The latest heartbeat of each agent's device."""

from dataclasses import dataclass
from datetime import datetime

from store.database import Cursor
from store.rows import Row, fetch_scalar, select, upsert


@dataclass(frozen=True)
class Heartbeat(Row):
    TABLE = "heartbeats"
    id: str
    seen_at: datetime
    # None after a clean shutdown.
    due_at: datetime | None


def save_heartbeat(cursor: Cursor, heartbeat: Heartbeat) -> None:
    """Insert or replace the device's heartbeat."""
    upsert(cursor, heartbeat)


def list_heartbeats(cursor: Cursor) -> list[Heartbeat]:
    """Return each device's heartbeat, newest first."""
    return select(cursor, Heartbeat, "ORDER BY seen_at DESC")


def count_other_devices(cursor: Cursor, device: str) -> int:
    """Return the number of devices with a heartbeat, excluding `device`."""
    return int(fetch_scalar(cursor, "SELECT count(*) FROM heartbeats WHERE id != ?", [device]))


def list_devices_used_by(cursor: Cursor, user_id: str) -> list[str]:
    """Return the devices with a heartbeat from which an attempt claimed `user_id`."""
    query = "SELECT id FROM heartbeats WHERE id IN (SELECT device FROM attempts WHERE user_id = ?)"
    return [device for (device,) in cursor.execute(query, [user_id]).fetchall()]
