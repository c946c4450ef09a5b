"""Timing quantisation: many keyboards report events only on clock ticks, such as every 8 ms.

A probe that misses the ticks of the user's keyboard is penalised. Matching them gives no bonus, so
that an impostor at the user's own keyboard does not exceed the FMR.
"""

from dataclasses import dataclass

import numpy as np

from model.arrays import Floats

MIN_TICK_MS = 3.5
MAX_TICK_MS = 34.0
MAX_DURATION_MS = 250.0  # over longer durations, the error in the estimated tick accumulates
BINS_PER_MS = 4
BIN_COUNT = 2**15
NOISE_REGULARITY = 0.15  # what unquantised timings can reach by sampling noise
REGULARITY_TOLERANCE = 0.15  # the shortfall of one probe's regularity that is not penalised
PENALTY_WEIGHT = 0.6
# Low enough that a genuine user at another keyboard is `uncertain` more often, but seldom flagged.
MAX_PENALTY = 0.15

FREQUENCIES_KHZ = np.fft.rfftfreq(BIN_COUNT, 1 / BINS_PER_MS)
CANDIDATE_BINS = np.flatnonzero(
    (FREQUENCIES_KHZ >= 1 / MAX_TICK_MS) & (FREQUENCIES_KHZ <= 1 / MIN_TICK_MS)
)


def compute_regularities(short_ms: Floats) -> Floats:
    """Return the mean cosine of the phases of (n,) durations, at each of `FREQUENCIES_KHZ`."""
    counts = np.bincount(np.rint(short_ms * BINS_PER_MS).astype(np.intp), minlength=BIN_COUNT)
    return np.asarray(np.fft.rfft(counts).real / max(1, len(short_ms)))


@dataclass(frozen=True)
class TimingQuantisation:
    """The clock period of a keyboard, and how closely durations follow it."""

    tick_ms: float
    regularity: float  # 1 if every duration is a multiple of the tick, about 0 if unquantised

    @classmethod
    def estimate(cls, durations_ms: Floats | None) -> TimingQuantisation | None:
        """Return the tick that best fits (n, 2K - 1) durations, or None if none exceeds noise."""
        if durations_ms is None:
            return None
        short_ms = durations_ms[durations_ms < MAX_DURATION_MS]
        regularities = compute_regularities(short_ms)[CANDIDATE_BINS]
        peak = regularities.argmax()
        if regularities[peak] <= NOISE_REGULARITY:
            return None
        return cls(float(1 / FREQUENCIES_KHZ[CANDIDATE_BINS[peak]]), float(regularities[peak]))

    def compute_penalty(self, durations_ms: Floats) -> Floats:
        """Return the (n,) amounts to add to the distances of (n, 2K - 1) durations."""
        is_short = durations_ms < MAX_DURATION_MS
        alignment = np.cos(durations_ms * (2 * np.pi / self.tick_ms))
        total_shortfall = ((self.regularity - alignment) * is_short).sum(axis=1)
        shortfall = total_shortfall / (is_short.sum(axis=1) + 1)
        weight = PENALTY_WEIGHT * (self.regularity - NOISE_REGULARITY)
        return np.asarray(weight * (shortfall - REGULARITY_TOLERANCE)).clip(0, MAX_PENALTY)
