"""Sequential check that new enrolment entries come from the typist of a reference profile.

One entry is weak evidence: a threshold that spares the genuine user passes about one impostor
entry in ten, and each of those pulls the profile towards the impostor. So entries are scored
against a fixed reference, and a CUSUM (Page's cumulative sum) of their z-scores detects a change
of typist. benchmarks/enrolment_guard.py measures it.
"""

from dataclasses import dataclass

from model.arrays import Floats
from model.bundle import Model
from model.profile import Profile, score
from model.risk import risk_to_z_score

# Z-scores are normal quantiles of the FMR. This one, an FMR of 2.9%, lies between the genuine and
# the impostor distribution: entries above it raise the CUSUM, and entries below it lower it.
NEUTRAL_Z_SCORE = -1.9
# Added at zero maturity, as a novice's rhythm drifts away from a short reference.
WEAK_PROFILE_Z_OFFSET = 0.6
# An entry this far above the neutral z-score is rejected.
MAX_ACCEPTED_EXCESS = 0.5
# Bounds the effect of one hesitation on the CUSUM.
MAX_CUSUM_STEP = 1.0
# Above the first, entries are rejected until the CUSUM falls again. The second is a detection.
MAX_ACCEPTING_CUSUM = 2.0
MAX_CUSUM = 5.0
MAX_ENTRIES_PER_REFERENCE = 50


def compute_excess(model: Model, reference: Profile, keys_ms: Floats) -> float:
    """Return how far the z-score of the (K, 2) entry `keys_ms` lies above the neutral z-score."""
    [risk] = score(model, reference, model.encode(keys_ms[None]))
    neutral = NEUTRAL_Z_SCORE + WEAK_PROFILE_Z_OFFSET * (1 - reference.maturity)
    return risk_to_z_score(float(risk)) - neutral


@dataclass
class TypistChangeDetector:
    """The CUSUM of one user's entries. The reference holds `reference_count` repetitions."""

    reference_count: int
    cusum: float = 0.0

    @property
    def has_detected_change(self) -> bool:
        return self.cusum >= MAX_CUSUM

    def observe_entry(self, excess: float) -> bool:
        """Add an entry's `excess` to the CUSUM, and return whether the entry is accepted."""
        self.cusum = max(0.0, self.cusum + min(excess, MAX_CUSUM_STEP))
        return excess <= MAX_ACCEPTED_EXCESS and self.cusum <= MAX_ACCEPTING_CUSUM

    def should_advance_reference(self, repetition_count: int, *, is_new_sitting: bool) -> bool:
        """Return whether the reference may take in all `repetition_count` repetitions.

        It does so between sittings and at intervals within a long one, but never while the latest
        entries are in doubt.
        """
        interval = min(self.reference_count, MAX_ENTRIES_PER_REFERENCE)
        is_due = is_new_sitting or repetition_count >= self.reference_count + interval
        return is_due and self.cusum == 0
