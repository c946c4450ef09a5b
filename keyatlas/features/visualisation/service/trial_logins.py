"""The logins submitted on the Try a login page, as map points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from keyatlas.core.identifiers import compute_digest
from keyatlas.core.permissions import ANALYSTS, Actor, operation
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.map.schemas import MapPoint
from store import attempts

TRIAL_APPLICATION = "Try a login"


@dataclass(frozen=True)
class TrialLogins:
    """`cluster` is the claimed user's id. A point's id is its attempt's seq, and the latest is
    last.
    """

    cluster: str
    points: list[MapPoint]
    # The latest attempt, which need not have a point.
    latest_seq: int | None


@operation(ANALYSTS)
def read_trial_logins(
    context: VisualisationContext, actor: Actor, name: str, ids: Sequence[str]
) -> TrialLogins:
    """Return the attempts among `ids` that claimed `name`, with the current model's points."""
    config = context.config
    user = config.get_user(name)
    with context.database.read() as cursor:
        logins = [
            attempts.find_login_by_digest(cursor, compute_digest(attempt_id)) for attempt_id in ids
        ]
    decisions = [each.decision for each in logins if each and each.decision.user_id == user.id]
    points = [
        MapPoint(
            id=decision.seq,
            x=decision.x,
            y=decision.y,
            kind=cast(Any, decision.verdict),
            cluster=user.id,
            inside=context.outlines.is_false_neighbour(decision),
            fresh=True,
        )
        for decision in decisions
        if decision.x is not None and decision.y is not None
        if config.model and decision.model_id == config.model.id
    ]
    return TrialLogins(user.id, points, decisions[-1].seq if decisions else None)
