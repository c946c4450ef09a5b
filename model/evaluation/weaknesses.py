"""The criteria by which a user is poorly protected, with the advice for each."""

from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.evaluation.assessment import ErrorRates
from model.evaluation.estimate import Estimate

MAX_FMR_RATIO = 3  # to the target FMR
MAX_FLAG_RATE = 0.05
MAX_FNMR = 0.25


def describe_weaknesses(
    rates: ErrorRates | None, attempt_count: int, target_fmr: float
) -> list[str]:
    """Return a message for each rate whose whole confidence interval exceeds its limit."""
    if rates is None:
        return [
            f"Still enrolling, with {attempt_count} of {MIN_ENROLMENT_ATTEMPTS} repetitions, so "
            f"their logins are not scored."
        ]
    causes = []
    false_matches = [
        f"{group} were accepted in {rate.value:.1%} of tries"
        for group, rate in (("strangers", rates.fmr), ("other enrolled people", rates.insider_fmr))
        if rate and _is_significantly_above(rate, MAX_FMR_RATIO * target_fmr)
    ]
    if false_matches:
        causes.append(
            f"Others type like them: {', and '.join(false_matches)}. Do not rely on rhythm alone "
            f"for this account."
        )
    remedy = "More repetitions, typed on another day, usually help."
    if _is_significantly_above(rates.flagged, MAX_FLAG_RATE):
        causes.append(f"{rates.flagged.value:.0%} of their own attempts were flagged. {remedy}")
    elif _is_significantly_above(rates.fnmr, MAX_FNMR):
        causes.append(f"{rates.fnmr.value:.0%} of their own attempts were not accepted. {remedy}")
    return causes


def _is_significantly_above(rate: Estimate, limit: float) -> bool:
    return rate.low is not None and rate.low > limit
