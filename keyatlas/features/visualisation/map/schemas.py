"""The shapes that can be drawn on the map. `static/map.js` reads these fields."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pydantic import TypeAdapter

Position = tuple[float, float]
LayerName = Literal["accepted", "tearing", "disagreement"]


@dataclass(frozen=True)
class Cluster:
    """One user's cloud and outline, in map units."""

    id: str
    label: str | None
    centre: Position
    polygons: list[list[Position]]
    # A verdict whose colour overrides the cluster's own.
    colour: str | None = None
    # Enrolled after the projector was trained, so the next training may move it.
    newcomer: bool = False
    # The positions of the profile's latest attempts, oldest first.
    cloud: list[Position] = field(default_factory=list)
    # An index into `hues.HUES`. If it is None, the page uses the cluster's index in its list.
    hue: int | None = None


@dataclass(frozen=True)
class MapPoint:
    """One attempt, in map units."""

    id: str | int
    x: float
    y: float
    kind: Literal["accepted", "uncertain", "flagged", "own", "other"]
    # The claimed cluster, to which a flagged point gets a line.
    cluster: str | None = None
    # Flagged, yet inside the claimed outline: a false neighbour.
    inside: bool = False
    label: str | None = None
    # From 0 (opaque) to 1 (the minimum opacity).
    fade: float = 0.0
    # Pulses once, when it first appears.
    fresh: bool = False


@dataclass(frozen=True)
class Trail:
    """A polyline in the colour of `cluster`, with an optional label per vertex."""

    path: list[Position]
    cluster: str | None = None
    labels: list[str] | None = None


@dataclass(frozen=True)
class BackgroundImage:
    """An image behind the map. `bounds` is (x0, y0, x1, y1), with the top row at y1."""

    url: str
    bounds: tuple[float, float, float, float]
    opacity: float = 0.5


@dataclass(frozen=True)
class Atlas:
    """The outlines of all monitored users under one model."""

    model_id: str | None
    # Changes whenever an outline does.
    revision: int
    clusters: list[Cluster]
    # The number of users whose initial outline is not computed yet.
    pending: int
    # Simulated impostors, which give a map of very few users its scale. Otherwise empty.
    impostors: list[Position] = field(default_factory=list)

    @cached_property
    def json(self) -> bytes:
        """The JSON encoding, cached because it is about 6 MB for 1,000 users."""
        return TypeAdapter(Atlas).dump_json(self)
