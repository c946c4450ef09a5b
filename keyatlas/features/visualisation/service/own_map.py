"""The map on the enrolment page: the user's own repetitions among anonymous neighbours."""

import math
from dataclasses import dataclass, field

import numpy as np

from keyatlas.core.permissions import ENROLLEES, Actor, operation
from keyatlas.features.enrolment.state import get_enrollee
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.map.outline_cache import list_anonymous_clusters
from keyatlas.features.visualisation.map.schemas import Cluster, MapPoint, Position

MAX_CLUSTER_COUNT = 30


@dataclass(frozen=True)
class OwnMap:
    """A point's id is the repetition's number. Positions are valid only under `model`."""

    model: int | None
    points: list[MapPoint]
    clusters: list[Cluster]
    # Whether the model was trained on this user. Until then, their positions can change.
    has_own_place: bool = False
    impostors: list[Position] = field(default_factory=list)  # as in `Atlas`


@operation(ENROLLEES)
def read_own_map(context: VisualisationContext, actor: Actor, after: int = 0) -> OwnMap:
    """Return the caller's repetitions after the first `after`, and the nearest clusters.

    Logins are never included.
    """
    user = get_enrollee(context.config, actor)
    keys_ms = context.repetition_cache.get_repetitions(user.id).keys_ms
    if context.config.model is None or get_ineligibility_reason(user) or not len(keys_ms):
        return OwnMap(None, [], [])
    state_cache = context.get_state_cache()
    # The latest repetition is always projected, because it locates the neighbours.
    start = min(after, len(keys_ms) - 1)
    positions = (
        state_cache.model.project(state_cache.model.encode(keys_ms[start:]))
        .astype(np.float64)
        .round(3)
    )
    points = [
        MapPoint(number, x, y, "own")
        for number, (x, y) in enumerate(positions.tolist(), start=start + 1)
    ]
    atlas = context.outlines.get_atlas()
    clusters = list_anonymous_clusters(atlas, user.id)
    origin = next((each.centre for each in clusters if each.id == "own"), positions[-1])
    nearest = sorted(clusters, key=lambda each: math.dist(each.centre, origin))[:MAX_CLUSTER_COUNT]
    has_own_cluster = user.id in state_cache.version.trained_on
    return OwnMap(
        state_cache.version.number,
        points[after - start :],
        nearest,
        has_own_cluster,
        atlas.impostors,
    )
