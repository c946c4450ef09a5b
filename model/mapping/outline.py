"""The region of the map in which a user's accepted attempts fall."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist

from model.arrays import Floats
from model.bundle import FeatureBatch, Model
from model.profile import Profile, score
from model.projector import CLUSTER_SPACING
from model.verdict import compute_thresholds

MAX_CLOUD_SIZE = 120
PROBE_SOURCE_COUNT = 60  # probes are made from this many of the latest attempts
PROBE_COUNT = 300
MAX_IMPOSTOR_WEIGHT = 0.7  # interpolation weight of the synthetic impostor
NOISE_WEIGHT = 0.5  # of the difference between two of the user's attempts
MAX_PART_COUNT = 14
PART_RADIUS = 0.55 * CLUSTER_SPACING
MIN_PART_FRACTION = 0.006  # as a fraction of the accepted attempts and probes
COVERAGE = 0.995  # of a part's points, in each direction
MARGIN = 0.3
# Few points underestimate a part's extent, so its margin grows by this over their count's root.
SAMPLING_MARGIN = 0.6
VERTEX_COUNT = 32

_ANGLES = np.linspace(0, 2 * np.pi, VERTEX_COUNT, endpoint=False)
_DIRECTIONS = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
_DEFAULT_ACCEPT = compute_thresholds().accept


@dataclass(frozen=True)
class Outline:
    """A user's acceptance region. Accepted attempts that resemble other users add small parts."""

    centre: Floats  # (2,), of the largest part
    polygons: tuple[Floats, ...]  # each (m, 2) and not closed, the largest first
    cloud: Floats  # (n, 2): the profile's latest attempts, oldest first

    def contains(self, points: Floats) -> NDArray[np.bool_]:
        """Return an (n,) mask of the (n, 2) `points` that lie inside any part."""
        return np.asarray(
            np.any([is_inside_polygon(part, points) for part in self.polygons], axis=0)
        )


def is_inside_polygon(polygon: Floats, points: Floats) -> NDArray[np.bool_]:
    """Return an (n,) mask of the (n, 2) `points` inside `polygon`, by the even-odd rule."""
    start = polygon - points[:, None]
    end = np.roll(start, -1, axis=1)
    straddles = (start[..., 1] > 0) != (end[..., 1] > 0)
    anticlockwise = start[..., 0] * end[..., 1] > start[..., 1] * end[..., 0]
    crossings = straddles & (anticlockwise == (end[..., 1] > 0))
    return np.asarray(crossings.sum(axis=1) % 2 == 1)


def compute_outline(
    model: Model, profile: Profile, encoded: FeatureBatch, accept: float = _DEFAULT_ACCEPT
) -> Outline:
    """Return the outline of `profile` at the risk threshold `accept`.

    `encoded` holds the profile's attempts, oldest first. The outline encloses the accepted
    ones among them and their perturbations.
    """
    genuine = encoded[-MAX_CLOUD_SIZE:]
    samples = genuine.concatenate(_generate_probes(genuine[-PROBE_SOURCE_COUNT:], model.cohort))
    positions, risks = model.project(samples), score(model, profile, samples)
    # A profile that rejects most of its own attempts still gets an outline.
    points = positions[risks <= max(accept, float(np.median(risks[: len(genuine)])))]
    centres = _find_part_centres(points)
    distances = cdist(points, centres)
    part = np.where(distances.min(axis=1) <= PART_RADIUS, distances.argmin(axis=1), -1)
    polygons = (
        _build_hull(centre, points[part == index], np.delete(centres, index, axis=0))
        for index, centre in enumerate(centres)
    )
    return Outline(centres[0], tuple(polygons), positions[: len(genuine)])


def _generate_probes(genuine: FeatureBatch, impostors: FeatureBatch) -> FeatureBatch:
    """Return `genuine` attempts with the user's own noise added, moved towards `impostors`."""
    sources = np.random.default_rng(0).integers(len(genuine), size=(3, PROBE_COUNT))
    targets = impostors[np.arange(PROBE_COUNT) % len(impostors)]
    weight = MAX_IMPOSTOR_WEIGHT * np.linspace(0, 1, PROBE_COUNT, dtype=np.float32)[:, None]

    def perturb_rows(genuine_rows: Floats, target_rows: Floats) -> Floats:
        start, added, subtracted = genuine_rows[sources]
        noise = NOISE_WEIGHT * (added - subtracted)
        return np.asarray((1 - weight) * (start + noise) + weight * target_rows)

    embedding = perturb_rows(genuine.embedding, targets.embedding)
    timings = perturb_rows(genuine.timings, targets.timings)
    return FeatureBatch(embedding / np.linalg.norm(embedding, axis=1, keepdims=True), timings)


def _find_part_centres(points: Floats) -> Floats:
    """Return the (m, 2) centres of the densest groups of `points`, densest first."""
    distances = cdist(points, points)
    density = np.exp(-np.square(2 * distances / PART_RADIUS))
    unassigned = np.ones(len(points), np.bool_)
    centres: list[Floats] = []
    while len(centres) < MAX_PART_COUNT and unassigned.any():
        members = unassigned & (
            distances[(density @ unassigned * unassigned).argmax()] <= PART_RADIUS
        )
        if centres and members.mean() < MIN_PART_FRACTION:
            break
        centres.append(np.median(points[members], axis=0))
        unassigned &= ~members
    return np.array(centres)


def _build_hull(centre: Floats, points: Floats, other_centres: Floats) -> Floats:
    """Return a smoothed hull of `COVERAGE` of `points`, cut off half way to `other_centres`."""
    extents = (np.vstack([centre, points]) - centre) @ _DIRECTIONS.T
    margin = MARGIN + SAMPLING_MARGIN / len(extents) ** 0.5
    support = np.maximum(np.quantile(extents, COVERAGE, axis=0), 0) + margin
    # Each ray ends at the first supporting line that it meets.
    radius = (support / (_DIRECTIONS @ _DIRECTIONS.T).clip(min=1e-9)).min(axis=1)
    smoothed = (np.roll(radius, 1) + 2 * radius + np.roll(radius, -1)) / 4
    for offset in other_centres - centre:
        smoothed = np.minimum(smoothed, offset @ offset / 2 / (_DIRECTIONS @ offset).clip(min=1e-9))
    return np.asarray(centre + smoothed[:, None] * _DIRECTIONS)
