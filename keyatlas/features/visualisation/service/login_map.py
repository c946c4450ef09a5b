"""One login as a point on the current map, for the map beside its explanation."""

from typing import Any, cast

from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.verification.login_view import get_login
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.map.login_positions import project_logins
from keyatlas.features.visualisation.map.schemas import MapPoint


@operation(STAFF)
def locate_login(context: VisualisationContext, actor: Actor, seq: int) -> MapPoint | None:
    """Return the point of login `seq`, or None if it has no position on the current map."""
    with context.database.read() as cursor:
        login = get_login(cursor, seq)
    [projected] = project_logins(context, [login])
    if projected.position is None:
        return None
    return MapPoint(
        seq,
        *projected.position,
        kind=cast(Any, login.decision.verdict),
        cluster=login.attempt.user_id,
        inside=context.outlines.is_false_neighbour(login.decision),
    )
