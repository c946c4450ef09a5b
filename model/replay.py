"""Detection of replays: copies of a stored attempt, with jitter, another speed or one key edited.

The distance between two attempts is the RMS residual, in ms, of a linear fit between their event
times. Jitter on a copy stays small in that fit, whereas a typist's variation accumulates from key
to key. It is computed under K + 1 hypotheses: no key was edited, or key k was. An edited key is
excluded, and the keys before and after it get separate offsets.

`benchmarks/replay_detection.py` measures the limits.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats, RowIndices
from model.exact_replay import ExactReplayIndex, count_compared_keys

MIN_SPEED_FACTOR = 0.9
MAX_SPEED_FACTOR = 1 / MIN_SPEED_FACTOR
# Distance limits by key count, interpolated. With fewer keys, genuine attempts coincide more often.
# On a 16 ms clock, all but one of 7 keys can coincide up to rounding.
LIMIT_KEY_COUNTS = (6, 7, 8, 9, 10, 11, 14)
MAX_UNEDITED_DISTANCES_MS = (3.5, 3.5, 3.6, 3.7, 4.8, 5.4, 6.0)
MAX_EDITED_DISTANCES_MS = (0.1, 0.1, 1.0, 1.0, 3.5, 4.0, 4.5)
# Lowers the limits for a very consistent typist.
MAX_DISTANCE_TO_VARIABILITY_RATIO = 0.33
# Near copies overlap genuine typing, so they are not flagged, only excluded from adaptation.
NEAR_COPY_LIMIT_FACTOR = 1.6
MIN_NEAR_COPY_LIMIT_MS = 2.5


class ReplayMatch(NamedTuple):
    """`replayed_seq` is the first stored attempt within the replay limits, if any."""

    replayed_seq: int | None = None
    is_near_copy: bool = False


class ReplayIndex:
    """The event times of all attempts that have claimed one user. Append-only.

    A search reads only attempts before the probe's `seq`, so later additions do not change it.
    """

    def __init__(self, seqs: NDArray[np.int64], keys_ms: Floats) -> None:
        """`seqs` is ascending. `keys_ms` is (n, K, 2), with NaN for an absent closing Return."""
        self._key_count = keys_ms.shape[1]
        self._row_count = len(seqs)
        self._seqs = seqs.copy()
        self._keys_ms = (keys_ms - keys_ms[:, :1, :1]).astype(np.float32)

    def add_attempt(self, seq: int, keys_ms: Floats) -> None:
        """Append a (K, 2) or (K - 1, 2) attempt, unless `seq` is already indexed."""
        row = self._row_count
        if row and seq <= self._seqs[row - 1]:
            return
        if row == len(self._seqs):
            added_rows = row // 4 + 16
            self._seqs = np.pad(self._seqs, (0, added_rows))
            self._keys_ms = np.pad(self._keys_ms, ((0, added_rows), (0, 0), (0, 0)))
        self._seqs[row] = seq
        self._keys_ms[row] = np.nan
        self._keys_ms[row, : len(keys_ms)] = keys_ms - keys_ms[0, 0]
        self._row_count += 1

    def find_match(self, seq: int, keys_ms: Floats, user_durations_ms: Floats) -> ReplayMatch:
        """Compare a (K, 2) or (K - 1, 2) probe with every attempt before `seq`.

        `user_durations_ms` is (n, 2K - 1): genuine attempts, which give the user's variability.
        """
        seqs, stored_ms = self._get_attempts_before(seq)
        probe_ms = keys_ms - keys_ms[0, 0]
        candidate_rows = _select_candidates(stored_ms, probe_ms)
        if not len(candidate_rows):
            return ReplayMatch()
        seqs, stored_ms = seqs[candidate_rows], stored_ms[candidate_rows]
        lacks_last_key = np.isnan(stored_ms[:, len(probe_ms) - 1, 0])
        groups = [(seqs, stored_ms, len(probe_ms))]
        if lacks_last_key.any():
            groups = [
                (seqs[~lacks_last_key], stored_ms[~lacks_last_key], len(probe_ms)),
                (seqs[lacks_last_key], stored_ms[lacks_last_key], len(probe_ms) - 1),
            ]
        replayed_seqs: list[int] = []
        is_near_copy = False
        for group_seqs, group_ms, key_count in groups:
            squared_ms = _compute_squared_distances(group_ms[:, :key_count], probe_ms[:key_count])
            limits_ms, near_copy_limits_ms = _get_limits_ms(key_count)
            if (squared_ms <= near_copy_limits_ms**2).any():
                is_near_copy = True
                variability_ms = _compute_variability_ms(user_durations_ms)
                limits_ms = limits_ms.clip(max=MAX_DISTANCE_TO_VARIABILITY_RATIO * variability_ms)
                replayed_seqs += group_seqs[(squared_ms <= limits_ms**2).any(axis=0)][:1].tolist()
        return ReplayMatch(min(replayed_seqs, default=None), is_near_copy)

    def find_exact_match(self, seq: int, keys_ms: Floats) -> ReplayMatch:
        """Apply the replay test of version 1 of the decision rules: 2 ms of jitter, no edit."""
        seqs, stored_ms = self._get_attempts_before(seq)
        index = ExactReplayIndex(seqs, stored_ms[:, : count_compared_keys(self._key_count)])
        replayed_seq = index.find_replayed_attempt(seq, keys_ms)
        return ReplayMatch(replayed_seq, is_near_copy=replayed_seq is not None)

    def _get_attempts_before(self, seq: int) -> tuple[NDArray[np.int64], Floats]:
        end = np.searchsorted(self._seqs[: self._row_count], seq)
        return self._seqs[:end], self._keys_ms[:end]


def _select_candidates(stored_ms: Floats, probe_ms: Floats) -> RowIndices:
    """Return the rows of `stored_ms` that can be within the near-copy limits. None is missed.

    One half of an attempt has no edited key, and its own best fit leaves no more residual than the
    fit of the whole. The last key is excluded, as it may be absent.
    """
    key_count = len(probe_ms)
    halves, centring, max_sum_of_squares = _get_prefilter(key_count)
    times_ms = probe_ms[:-1].ravel().astype(np.float32)
    directions = halves * (centring @ times_ms)
    directions /= np.sqrt(np.square(directions).sum(axis=1, keepdims=True) + 1e-9)
    events_ms = stored_ms.reshape(len(stored_ms), 2 * stored_ms.shape[1])[:, : len(times_ms)]
    residuals_ms = (centring - directions.T @ directions) @ events_ms.T
    sums_of_squares = halves @ np.square(residuals_ms, out=residuals_ms)
    return np.flatnonzero(sums_of_squares.min(axis=0) <= max_sum_of_squares)


@cache
def _get_prefilter(key_count: int) -> tuple[Floats, Floats, float]:
    """Return the masks of both halves, the matrix that centres each, and the limit in ms²."""
    is_first_half = np.arange(2 * key_count - 2) // 2 < key_count // 2
    halves = np.array([is_first_half, ~is_first_half], np.float32)
    means = halves.T @ (halves / halves.sum(axis=1, keepdims=True))
    sums_of_squares = _get_limits_ms(key_count)[1] ** 2 * _get_hypotheses(key_count)[3]
    # Without an edit, the better half has at most half of the total.
    limit = max(sums_of_squares[:-1].max(), sums_of_squares[-1, 0] / 2)
    return halves, np.eye(len(means), dtype=np.float32) - means, float(limit)


def _compute_squared_distances(stored_ms: Floats, probe_ms: Floats) -> Floats:
    """Return (K + 1, n) mean squared residuals of (n, K, 2) attempts fitted to a (K, 2) probe."""
    before, after, included, degrees_of_freedom = _get_hypotheses(len(probe_ms))
    times_ms = probe_ms.ravel().astype(np.float64)
    differences_ms = (stored_ms.reshape(len(stored_ms), len(times_ms)) - times_ms).T
    # Least squares by projection: each hypothesis removes two offsets and one slope.
    centred_ms = included * times_ms
    centred_ms -= before * (before @ times_ms)[:, None] + after * (after @ times_ms)[:, None]
    norms = np.maximum((centred_ms * centred_ms).sum(axis=1, keepdims=True), 1e-9)
    products = centred_ms @ differences_ms
    slopes = (products / norms).clip(MIN_SPEED_FACTOR - 1, MAX_SPEED_FACTOR - 1)
    squares = included @ np.square(differences_ms)
    squares -= np.square(before @ differences_ms)
    squares -= np.square(after @ differences_ms)
    squares -= slopes * (2 * products - slopes * norms)
    return np.asarray(squares / degrees_of_freedom)


@cache
def _get_hypotheses(key_count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return one row per hypothesis, over the 2K events. In the last, no key was edited.

    The arrays are unit vectors over the events before and after the edited key, the mask of both,
    and a column with the degrees of freedom of the residuals.
    """
    event_keys, edited_keys = np.arange(2 * key_count) // 2, np.arange(key_count + 1)[:, None]
    masks = np.array([event_keys < edited_keys, event_keys > edited_keys], np.float64)
    event_counts = masks.sum(axis=2, keepdims=True)
    before, after = masks / np.sqrt(np.maximum(event_counts, 1))
    return before, after, masks.sum(axis=0), np.maximum(event_counts - 1, 0).sum(axis=0) - 1


@cache
def _get_limits_ms(key_count: int) -> tuple[Floats, Floats]:
    """Return the replay and near-copy limits as (K + 1, 1) columns, one row per hypothesis."""
    edited_ms = np.interp(key_count, LIMIT_KEY_COUNTS, MAX_EDITED_DISTANCES_MS)
    limits_ms = np.full((key_count + 1, 1), edited_ms)
    limits_ms[-1] = np.interp(key_count, LIMIT_KEY_COUNTS, MAX_UNEDITED_DISTANCES_MS)
    return limits_ms, np.maximum(NEAR_COPY_LIMIT_FACTOR * limits_ms, MIN_NEAR_COPY_LIMIT_MS)


def _compute_variability_ms(durations_ms: Floats) -> float:
    """Return the geometric mean, over holds and gaps, of 1 ms plus the mean absolute deviation."""
    deviations_ms = np.abs(durations_ms - np.median(durations_ms, axis=0)).mean(axis=0)
    return float(np.exp(np.log1p(deviations_ms).mean()))
