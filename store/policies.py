"""Each application's policy, and the counts of past decisions that its preview needs."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from store.database import Cursor
from store.rows import Row, select


@dataclass(frozen=True)
class PolicyRow(Row):
    """`id` is the normalised `application`. `rules_json` maps conditions to actions."""

    TABLE = "policies"
    id: str
    application: str
    mode: str
    rules_json: str
    origins: list[str]
    pass_minutes: int
    proxy_step_up: bool


class DecisionCount(NamedTuple):
    """The number of one user's logins to one application that had this verdict and reasons."""

    application: str
    user_id: str | None
    verdict: str
    reasons: list[str]
    attempt_count: int


def load_policies(cursor: Cursor) -> list[PolicyRow]:
    """Return every policy, sorted by `id`."""
    return select(cursor, PolicyRow, "ORDER BY id")


def delete_policy(cursor: Cursor, policy_id: str) -> None:
    """Delete the policy with `policy_id`, if it exists."""
    cursor.execute("DELETE FROM policies WHERE id = ?", [policy_id])


def count_decisions_since(cursor: Cursor, start: datetime) -> list[DecisionCount]:
    """Return the counts of the logins since `start` that name an application."""
    query = """
        SELECT application, decisions.user_id, verdict, reasons, count(*)
        FROM decisions JOIN attempts USING (seq)
        WHERE decided_at >= $1 AND received_at >= $1 AND application IS NOT NULL
        GROUP BY application, decisions.user_id, verdict, reasons
    """
    return [DecisionCount(*row) for row in cursor.execute(query, [start]).fetchall()]
