"""Trail bundling: mean shift moves similar trails together, so that their common flow shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats

ITERATION_COUNT = 4
BANDWIDTH_FRACTION = 0.25  # of the layouts' RMS radius


def bundle_trails(layouts: Floats, groups: NDArray[Any]) -> Floats:
    """Return bundled control points for (frames, n, 2) `layouts`. The end frames are unchanged.

    Trails attract each other only within one of the (n,) `groups`, and only where they are close
    in three consecutive frames, so trails that merely cross stay apart.
    """
    bundled = np.array(layouts, np.float64)
    radius = np.sqrt(bundled.var(axis=1).sum(axis=1).mean())
    bandwidth = BANDWIDTH_FRACTION * radius or 1
    for group in np.unique(groups):
        trails = bundled[:, groups == group]
        for _ in range(ITERATION_COUNT):
            squared = ((trails[:, :, None] - trails[:, None]) ** 2).sum(axis=-1)
            windowed = (squared[:-2] + squared[1:-1] + squared[2:]) / 3
            weights = np.exp(-windowed / (2 * bandwidth**2))
            trails[1:-1] = weights @ trails[1:-1] / weights.sum(axis=2, keepdims=True)
        bundled[:, groups == group] = trails
    return bundled
