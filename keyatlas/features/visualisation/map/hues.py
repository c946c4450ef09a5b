"""The users' colours on the map. `static/hues.json` defines them, for Python and the browser."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike

# `#rrggbb` colours for the themes "light" and "dark". Red and amber are reserved for verdicts.
HUES: Mapping[str, Sequence[str]] = json.loads(
    (files("keyatlas.features.visualisation") / "static" / "hues.json").read_bytes()
)
HUE_COUNT = len(HUES["light"])


def assign_hues(centres: ArrayLike, fixed_hues: Mapping[int, int] | None = None) -> list[int]:
    """Return an index into `HUES` for each of the (n, 2) `centres`, such that neighbours differ.

    `fixed_hues` maps rows to the hues that they keep. Each other row, in order, takes the hue whose
    nearest holder is furthest away.
    """
    positions = np.asarray(centres, dtype=np.float64).reshape(-1, 2)
    hues = np.full(len(positions), -1)
    for row, hue in (fixed_hues or {}).items():
        hues[row] = hue
    for index in np.flatnonzero(hues < 0):
        is_assigned = hues >= 0
        distances = np.linalg.norm(positions[is_assigned] - positions[index], axis=1)
        nearest_by_hue = np.full(HUE_COUNT, np.inf)
        np.minimum.at(nearest_by_hue, hues[is_assigned], distances)
        hues[index] = nearest_by_hue.argmax()
    return [int(hue) for hue in hues]
