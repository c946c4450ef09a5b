"""The route for the map on the enrolment page. The bearer token is an invitation link's."""

from typing import Annotated

from fastapi import APIRouter, Query

from keyatlas.core.http.caller import Caller
from keyatlas.features.visualisation.service.own_map import OwnMap, read_own_map

router = APIRouter(prefix="/enrolment", tags=["enrolment"])


@router.get("/map", operation_id="get_map_api_v1_enrolment_map_get")
def get_map(
    caller: Caller,
    after: Annotated[int, Query(ge=0, description="Leave out this many first repetitions")] = 0,
) -> OwnMap:
    """Return the enrollee's repetitions on the map, with the nearest outlines and no names."""
    return caller.run(read_own_map, after)
