"""The reasons why parts of an evaluation could not be measured."""

from collections.abc import Sequence

from model.evaluation.results import Evaluation, UnmeasuredMetric
from model.evaluation.sessions import ATTEMPTS_PER_ATTACK
from model.evaluation.short_enrolment import ENROLMENT_SIZES, SHORT_ENROLMENT_SIZES
from model.evaluation.splits import MIN_TEST_ATTEMPTS, MIN_USER_ATTEMPTS, Split

TWO_USERS_REASON = "It needs two users enrolled together, beside a stranger."


def list_unmeasured_metrics(
    result: Evaluation, splits: Sequence[Split]
) -> tuple[UnmeasuredMetric, ...]:
    """Return each part that is absent from `result`, with the reason."""
    metrics, options, first_split = result.figures, result.options, splits[0]
    ineligible_count = sum(
        not first_split.can_enrol(person) for person in first_split.enrolment_rows
    )
    no_map_reason = TWO_USERS_REASON if options.with_map else "The map was turned off."
    checks = [
        (
            ineligible_count == 0,
            f"Protection of {ineligible_count} of the {result.data.people} people",
            f"They have fewer than {MIN_USER_ATTEMPTS} attempts, so are strangers only.",
        ),
        ("eer_insider" in metrics, "Error against insiders", TWO_USERS_REASON),
        (
            "eer_newcomer" in metrics,
            "Error for newcomers",
            "It needs a fold with two strangers, one of whom can enrol. That takes 6 people.",
        ),
        (
            "session_stranger_accepted" in metrics,
            "Strangers in login sessions",
            f"No stranger has {ATTEMPTS_PER_ATTACK} later attempts.",
        ),
        *(
            (
                f"next_sitting_flagged_after_{size}" in metrics,
                f"The next sitting after {size} repetitions",
                f"No stranger has a further sitting, of {MIN_TEST_ATTEMPTS} attempts or more, "
                f"after that many.",
            )
            for size in SHORT_ENROLMENT_SIZES
        ),
        (
            any(len(split.impostors) > 1 for split in splits),
            "Strangers accepted after a small start",
            "It needs a fold with two strangers. That takes 6 people.",
        ),
        (
            bool(result.by_enrolment_size),
            "Error against enrolment size",
            f"It needs two strangers in a fold, one with {2 * ENROLMENT_SIZES[1]} attempts.",
        ),
        (
            bool(result.by_sitting),
            "Error against sitting",
            "The test attempts do not span two sittings, or the data marks no sittings.",
        ),
        ("map_silhouette" in metrics, "Separation of users on the map", no_map_reason),
        ("map_shift_on_retraining" in metrics, "Movement of the map on retraining", no_map_reason),
        (
            not options.baselines or min(len(split.users) for split in splits) > 1,
            "Extra trees and the plain GADF pipeline",
            "They learn by telling users apart, and a fold has only one user.",
        ),
    ]
    return tuple(
        UnmeasuredMetric(what, why) for is_measured, what, why in checks if not is_measured
    )
