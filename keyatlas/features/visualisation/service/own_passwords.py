"""The risk-centred map of one user's logins with their own passwords."""

import math
from dataclasses import dataclass
from typing import Any, cast

from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.map.schemas import Cluster, MapPoint
from model.mapping.radial import build_circle
from model.verdict import Verdict
from store import credentials

MAX_LOGINS = 100


@dataclass(frozen=True)
class OwnPasswordMap:
    """Logins at a radius equal to their risk, clockwise in time from the top.

    Positions depend on the decisions alone, so they reveal nothing of the timings.
    """

    user_id: str
    points: list[MapPoint]
    accepted_disc: Cluster
    accept_up_to: float


@operation(STAFF)
def read_own_password_map(
    context: VisualisationContext, actor: Actor, name: str
) -> OwnPasswordMap | None:
    """Return the map of the user's latest scored own-password logins, or None without any."""
    config = context.config
    user, accept = config.get_user(name), config.thresholds.accept
    with context.database.read() as cursor:
        decisions = credentials.list_latest_scored_decisions(cursor, user.id, MAX_LOGINS)
    if not decisions or get_ineligibility_reason(user):
        return None
    points = []
    for index, decision in enumerate(reversed(decisions)):
        risk, angle = decision.judged_score or 0.0, math.tau * index / len(decisions)
        x, y = risk * math.sin(angle), risk * math.cos(angle)
        label = f"Login, {decision.verdict}: score {risk:.0f}"
        points.append(MapPoint(decision.seq, x, y, cast(Any, decision.verdict), label=label))
    circle = [(x, y) for x, y in build_circle(accept).round(3).tolist()]
    disc = Cluster(Verdict.ACCEPTED, None, (0, 0), [circle], colour=Verdict.ACCEPTED)
    return OwnPasswordMap(user.id, points, disc, accept)
