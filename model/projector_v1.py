"""The projector's second layer in models of data format 1, which have no `CloudLayer`.

Decisions store their positions, so such a model must project as it did until it is replaced.
"""

import numpy as np

from model.arrays import Floats

INFLUENCE_RADIUS = 1.8
REJECTION_RADIUS = 1.5
CLUSTER_SPREAD = 0.4  # map units per unit of mean deviation from the user's template
MAX_DEVIATION = 1.5


def compute_offsets_v1(coarse_offsets: Floats, deviations: Floats, rejection: Floats) -> Floats:
    """Return the (n, 2) offsets of attempts from their nearest cluster's centre.

    `coarse_offsets` (n, 2) are the first layer's, `deviations` (n, F) are from the template's
    timings, and `rejection` (n, 1) is from 0 to 1. Longer holds move right, and longer gaps up.
    """
    clipped = deviations.clip(-MAX_DEVIATION, MAX_DEVIATION)
    shifts = np.c_[clipped[:, 0::3].mean(axis=1), clipped[:, 1::3].mean(axis=1)]
    offsets = coarse_offsets + CLUSTER_SPREAD * shifts * _compute_falloff(coarse_offsets)
    push = REJECTION_RADIUS * rejection * _compute_falloff(offsets)
    return np.asarray(offsets * (1 + push / (np.hypot(offsets[:, :1], offsets[:, 1:]) + 0.003)))


def _compute_falloff(offsets: Floats) -> Floats:
    distances = np.hypot(offsets[:, :1], offsets[:, 1:])
    return np.asarray(np.maximum(1 - distances / INFLUENCE_RADIUS, 0))
