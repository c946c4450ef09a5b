"""Model-free checks of an enrolment entry against the user's earlier repetitions.

The enrolment guard uses `is_outlier` until the user has a profile. It is far more lenient than a
login's verdict, because rhythm changes quickly while the password is being learned.
"""

import numpy as np

from model.arrays import Floats
from model.exact_replay import ExactReplayIndex, count_compared_keys
from model.features import compute_durations

MIN_REFERENCE_COUNT = 15
MAX_REFERENCE_COUNT = 50
# In units of the user's mean absolute deviation of each log duration.
MAX_MEAN_DEVIATION = 1.6

_LOG_OFFSET_MS = 20.0
_MIN_SCALE = 0.05
# Clips each deviation, so that one hesitation cannot outweigh the other keys.
_MAX_DEVIATION = 4.0
# Practice changes gaps far more than holds.
_HOLD_WEIGHT = 2.0


def is_outlier(reference_ms: Floats, keys_ms: Floats) -> bool:
    """Return whether the (K, 2) `keys_ms` is far from the (n, K, 2) `reference_ms`.

    `reference_ms` is oldest first. With fewer than `MIN_REFERENCE_COUNT` rows, nothing is an
    outlier.
    """
    if len(reference_ms) < MIN_REFERENCE_COUNT:
        return False
    reference = np.log(compute_durations(reference_ms[-MAX_REFERENCE_COUNT:]) + _LOG_OFFSET_MS)
    [probe] = np.log(compute_durations(keys_ms[None]) + _LOG_OFFSET_MS)
    location = np.median(reference, axis=0)
    scale = np.abs(reference - location).mean(axis=0) + _MIN_SCALE
    deviations = np.minimum(np.abs(probe - location) / scale, _MAX_DEVIATION)
    weights = np.resize([_HOLD_WEIGHT, 1.0], len(probe))
    return bool(np.average(deviations, weights=weights) > MAX_MEAN_DEVIATION)


def is_replay(reference_ms: Floats, keys_ms: Floats) -> bool:
    """Return whether the (K, 2) `keys_ms` copies a row of the (n, K, 2) `reference_ms`."""
    count = len(reference_ms)
    replay_index = ExactReplayIndex(
        np.arange(count), reference_ms[:, : count_compared_keys(len(keys_ms))]
    )
    return replay_index.find_replayed_attempt(count, keys_ms) is not None
