"""The map on a page. Zoom and selection survive reruns for as long as `key` stays the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dashboard.components.browser_view import show_browser_view
from keyatlas.features.visualisation.map.schemas import (
    BackgroundImage,
    Cluster,
    MapPoint,
    Position,
    Trail,
)

Fields = Mapping[str, Any]


@dataclass(frozen=True)
class MapSelection:
    """The point or cluster that was clicked."""

    kind: Literal["point", "cluster"]
    id: str | int


def show_map(
    key: str,
    *,
    clusters: Sequence[Cluster | Fields] = (),
    impostors: Sequence[Position] = (),
    points: Sequence[MapPoint | Fields] = (),
    trails: Sequence[Trail | Fields] = (),
    background: BackgroundImage | Fields | None = None,
    highlight: str | None = None,
    selected: str | int | None = None,
    words: Mapping[str, str | None] | None = None,
    framed: bool = False,
    height: int = 560,
) -> MapSelection | None:
    """Draw the map, and return the last selection.

    `words` overrides legend labels, by kind. `framed` zooms to `highlight` and `selected` whenever
    either changes.
    """
    layers = {
        "clusters": clusters,
        "impostors": impostors,
        "points": points,
        "trails": trails,
        "background": background,
        "words": words,
    }
    data = {
        "layers": layers,
        "highlight": highlight,
        "selected": selected,
        "framed": framed,
        "height": height,
    }
    selection = show_browser_view("map_view", data, key=key)
    return MapSelection(selection["kind"], selection["id"]) if selection else None
