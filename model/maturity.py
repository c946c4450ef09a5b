"""Profile maturity: how reliable a profile is, by its number of attempts."""

from dataclasses import dataclass
from typing import Literal

from model.enrolment import MIN_SCORED_ATTEMPTS

MIN_FAIR_ATTEMPTS = 50
MIN_STRONG_ATTEMPTS = 150
# The comparator was pretrained on short enrolments, so it tolerates more of their drift.
MIN_PRETRAINED_MATURITY = 0.375


# The class and its fields are named in the API's schema, where `strength` is the maturity.
@dataclass(frozen=True)
class Trust:
    level: Literal["enrolling", "young", "fair", "strong"]
    strength: float
    sentence: str


def compute_maturity(attempt_count: int, *, is_pretrained: bool = False) -> float:
    """Return a value from 0 to 1, reached when more attempts would hardly improve accuracy.

    `is_pretrained` is whether the pretrained comparator scores the profile, with no trained model.
    Such a profile stops maturing at `MIN_FAIR_ATTEMPTS`, as its scale rests on simulated impostors.
    """
    initial = MIN_PRETRAINED_MATURITY if is_pretrained else 0.0
    if is_pretrained:
        attempt_count = min(attempt_count, MIN_FAIR_ATTEMPTS)
    return min(1.0, initial + (1 - initial) * attempt_count / MIN_STRONG_ATTEMPTS)


def describe_maturity(enrolled_count: int) -> Trust:
    """Return the level and maturity of an enrolment, with a sentence to show to its user."""
    maturity = compute_maturity(enrolled_count)
    if enrolled_count < MIN_SCORED_ATTEMPTS:
        sentence = f"Logins are not scored until there are {MIN_SCORED_ATTEMPTS} repetitions."
        return Trust("enrolling", maturity, sentence)
    if enrolled_count < MIN_FAIR_ATTEMPTS:
        sentence = "Early repetitions are slower than later ones, so flags are provisional."
        return Trust("young", maturity, sentence)
    if enrolled_count < MIN_STRONG_ATTEMPTS:
        sentence = "Strangers are kept out, but the owner will sometimes be asked to type again."
        return Trust("fair", maturity, sentence)
    return Trust("strong", maturity, "There are enough repetitions to trust the verdicts.")
