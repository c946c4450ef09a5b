"""Agent heartbeats, which distinguish an idle agent from a failed one."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import SUBMITTERS, Actor, operation
from store import heartbeats
from store.heartbeats import Heartbeat

MAX_DEVICE_COUNT = 5000


@dataclass(frozen=True)
class AgentStatus:
    """The state of one device's agent, and the time of its latest heartbeat."""

    device: str
    seen_at: datetime
    # "stopped": the agent reported a clean exit. "silent": its heartbeat is overdue.
    state: Literal["listening", "stopped", "silent"]


@operation(SUBMITTERS)
def record_heartbeat(
    context: AppContext, actor: Actor, device: str, next_within_s: float | None
) -> None:
    """Store a heartbeat of `device`. `next_within_s=None` reports a clean exit.

    Raise `ConflictError` for a new device once `MAX_DEVICE_COUNT` are stored.
    """
    due_at = None if next_within_s is None else get_utc_now() + timedelta(seconds=next_within_s)
    with context.database.write() as cursor:
        if heartbeats.count_other_devices(cursor, device) >= MAX_DEVICE_COUNT:
            raise ConflictError(
                f"Cannot add device {device!r}: the limit is {MAX_DEVICE_COUNT:,} devices."
            )
        heartbeats.save_heartbeat(cursor, Heartbeat(device, get_utc_now(), due_at))


def list_agent_statuses(context: AppContext) -> list[AgentStatus]:
    """Return the status of each device's agent, latest heartbeat first."""
    with context.database.read() as cursor:
        return [_to_agent_status(heartbeat) for heartbeat in heartbeats.list_heartbeats(cursor)]


def _to_agent_status(heartbeat: Heartbeat) -> AgentStatus:
    if heartbeat.due_at is None:
        return AgentStatus(heartbeat.id, heartbeat.seen_at, "stopped")
    return AgentStatus(
        heartbeat.id,
        heartbeat.seen_at,
        "listening" if get_utc_now() <= heartbeat.due_at else "silent",
    )
