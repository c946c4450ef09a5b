"""The benefit of each stage of an enrolment, as shown to the enrollee."""

import math
from dataclasses import dataclass

from model.enrolment import MIN_ENROLMENT_ATTEMPTS, MIN_SCORED_ATTEMPTS
from model.maturity import MIN_FAIR_ATTEMPTS, MIN_STRONG_ATTEMPTS


@dataclass(frozen=True)
class Milestone:
    """The `benefit` of `repetitions` in all, which full sittings reach in sitting `sitting`."""

    repetitions: int
    sitting: int
    benefit: str


def build_schedule(target_count: int, sitting_size: int) -> list[Milestone]:
    """Return the milestones up to `target_count` repetitions, in order. The last is the target."""
    # Where two counts are equal, the later entry takes precedence.
    benefits = {
        target_count: "The profile covers all the typing that this enrolment asks for.",
        2 * sitting_size: "A second day shows how your rhythm varies from day to day.",
        MIN_SCORED_ATTEMPTS: "Logins are checked, though you will often be asked to type again.",
        MIN_ENROLMENT_ATTEMPTS: "A model can be trained on you, which puts you on the map.",
        MIN_FAIR_ATTEMPTS: "Flags are no longer provisional.",
        MIN_STRONG_ATTEMPTS: "Full strength: impostors get no more benefit of the doubt.",
    }
    if target_count > max(MIN_STRONG_ATTEMPTS, 2 * sitting_size):
        benefits[target_count] = "Each further sitting follows your rhythm as practice changes it."
    return [
        Milestone(count, math.ceil(count / sitting_size), benefit)
        for count, benefit in sorted(benefits.items())
        if count <= target_count
    ]
