"""Detection of exact copies of an attempt, up to a time offset and 2 ms of jitter.

Enrolment and version 1 of the decision rules use it. `model.replay` has the test for logins.
"""

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats

# 2 ms of jitter either way on every press and release, plus a margin for rounding.
MAX_REPLAY_SPAN_MS = 4.5
MIN_COMPARED_KEY_COUNT = 6


def count_compared_keys(key_count: int) -> int:
    """Return how many keys are compared: not the last, so that omitting Return hides no replay."""
    return max(key_count - 1, MIN_COMPARED_KEY_COUNT)


class ExactReplayIndex:
    """The event times of one user's attempts."""

    def __init__(self, seqs: NDArray[np.int64], keys_ms: Floats) -> None:
        """`seqs` is ascending. `keys_ms` is (n, `count_compared_keys(K)`, 2)."""
        self._key_count = keys_ms.shape[1]
        self._seqs = seqs
        self._times_ms = self._to_relative_times(keys_ms)

    def find_replayed_attempt(self, seq: int, keys_ms: Floats) -> int | None:
        """Return the seq of the first attempt before `seq` that the (K, 2) probe copies."""
        stored_ms = self._times_ms[: np.searchsorted(self._seqs, seq)]
        [probe_ms] = self._to_relative_times(keys_ms[None])
        # A copy has the same total duration, which is a cheap prefilter.
        rows = np.flatnonzero(np.abs(stored_ms[:, -1] - probe_ms[-1]) <= MAX_REPLAY_SPAN_MS)
        matches = rows[np.ptp(stored_ms[rows] - probe_ms, axis=1) <= MAX_REPLAY_SPAN_MS]
        return int(self._seqs[matches[0]]) if len(matches) else None

    def _to_relative_times(self, keys_ms: Floats) -> NDArray[np.float32]:
        """Return (n, 2 * compared keys) event times since each attempt's first press."""
        relative_ms = keys_ms[:, : self._key_count] - keys_ms[:, :1, :1]
        return relative_ms.reshape(len(keys_ms), 2 * self._key_count).astype(np.float32)
