"""One user's drift: the medians of their attempts over consecutive sittings."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from keyatlas.features.enrolment.repetitions import MIN_SITTING_GAP
from keyatlas.features.visualisation.map.schemas import Position
from model.arrays import Floats, RowIndices
from model.bundle import Model
from model.profile import Profile, score
from store.attempts import Login
from store.profile_log import ProfileSamples

MAX_SEGMENT_COUNT = 8  # for the enrolment, and the same again for logins
MIN_SEGMENT_ATTEMPTS = 5


@dataclass(frozen=True)
class DriftSegment:
    """The medians of one or more consecutive sittings."""

    position: Position
    attempt_count: int
    score: float  # against the current profile
    duration_ms: float
    # An enrolment segment has `sittings`, and a login segment has `period`. Each is (first, last).
    sittings: tuple[int, int] | None = None
    period: tuple[datetime, datetime] | None = None


def compute_drift(
    model: Model, profile: Profile, enrolled: ProfileSamples, accepted: Sequence[Login]
) -> list[DriftSegment]:
    """Return the segments of `enrolled`, then those of the `accepted` logins, oldest first."""
    segments = []
    sitting = np.cumsum(np.r_[True, np.diff(enrolled.sitting) != 0])
    for rows in _split_into_segments(sitting):
        span = int(sitting[rows[0]]), int(sitting[rows[-1]])
        segments.append(
            DriftSegment(*_compute_medians(model, profile, enrolled.keys_ms[rows]), sittings=span)
        )
    if len(accepted) >= MIN_SEGMENT_ATTEMPTS:
        times = [login.attempt.received_at for login in accepted]
        keys_ms = np.array([login.attempt.keys_ms for login in accepted])
        starts_sitting = np.diff(np.array(times)) > MIN_SITTING_GAP
        for rows in _split_into_segments(np.cumsum(np.r_[True, starts_sitting])):
            period = times[rows[0]], times[rows[-1]]
            segments.append(
                DriftSegment(*_compute_medians(model, profile, keys_ms[rows]), period=period)
            )
    return segments


def _split_into_segments(sitting: RowIndices) -> list[RowIndices]:
    """Return each segment's row indices. Sittings are merged if small or many, and never split."""
    attempt_count = len(sitting)
    min_size = max(MIN_SEGMENT_ATTEMPTS, attempt_count // (MAX_SEGMENT_COUNT + 1) + 1)
    boundaries = [0]
    for start in np.flatnonzero(np.diff(sitting)) + 1:
        if start - boundaries[-1] >= min_size and attempt_count - start >= MIN_SEGMENT_ATTEMPTS:
            boundaries.append(int(start))
    return np.split(np.arange(attempt_count), boundaries[1:MAX_SEGMENT_COUNT])


def _compute_medians(
    model: Model, profile: Profile, keys_ms: Floats
) -> tuple[Position, int, float, float]:
    encoded = model.encode(keys_ms)
    x, y = np.median(model.project(encoded), axis=0).tolist()
    risk = float(np.median(score(model, profile, encoded)))
    return (x, y), len(keys_ms), risk, float(np.median(np.ptp(keys_ms, axis=(1, 2))))
