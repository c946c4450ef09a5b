"""Thresholds and session rules. Callers decide attempts through `model.decision`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from model.risk import fmr_to_risk, risk_to_z_score, z_score_to_risk

MAX_RECENT_ATTEMPTS = 10
FAILURE_STREAK_LENGTH = 3
FAILURE_WINDOW_S = 900.0
UNCERTAIN_FMR_BAND = 0.05  # the fraction of impostor attempts that are uncertain, not flagged
MAX_ADAPTATION_FMR = 0.007  # whatever the target FMR
IMMATURE_FLAG_Z_OFFSET = 1.6  # added to the flag threshold at zero maturity
MAX_SESSION_ATTEMPTS = 3
# In z-scores below the accept threshold, summed over the passes since the last failure.
MARGIN_PER_FAILURE = 0.25
MAX_REQUIRED_MARGIN = 1.5

REASONS = {
    "unlike_profile": "The rhythm is unlike the claimed user's.",
    "borderline": "The rhythm is neither clearly the claimed user's nor clearly someone else's.",
    "thin_profile": "The rhythm is unusual, but the profile has too few repetitions to flag it.",
    "judged_together": "This try was judged together with the uncertain ones just before it.",
    "recent_failures": "Tries failed just before, so this good try is not enough.",
    "attempt_limit": "Three tries in one login session did not show that this is the claimed user.",
    "provisional": "The profile is young, so this flag is provisional.",
}


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    UNCERTAIN = "uncertain"
    FLAGGED = "flagged"
    UNSCORED = "unscored"


@dataclass(frozen=True)
class Thresholds:
    """Risks: accepted up to `accept`, flagged above `flag`, eligible to adapt up to `learn`."""

    accept: float
    flag: float
    learn: float

    def compute_flag_threshold(self, maturity: float) -> float:
        """Return the flag threshold, raised if `maturity` < 1: short enrolments age quickly."""
        if maturity >= 1:
            return self.flag
        z_offset = (1 - maturity) * IMMATURE_FLAG_Z_OFFSET
        return float(z_score_to_risk(risk_to_z_score(self.flag) + z_offset))


class SessionPrior(NamedTuple):
    """An earlier attempt, relative to the probe. `risk` is its own, not its fused risk."""

    risk: float
    verdict: str
    same_session: bool
    age_s: float


class RuleOutcome(NamedTuple):
    """A verdict, the (possibly fused) risk that it rests on, and its reason codes."""

    verdict: Verdict
    judged_score: float
    reasons: tuple[str, ...]


def compute_thresholds(false_match_rate: float = 0.01) -> Thresholds:
    """Return the thresholds for a target FMR. Raise `ValueError` if it is out of range."""
    if not 0.001 <= false_match_rate <= 0.1:
        raise ValueError(
            "The false match rate must be between 0.001 and 0.1 (0.1% and 10%), "
            f"not {false_match_rate:g}."
        )
    return Thresholds(
        accept=fmr_to_risk(false_match_rate),
        flag=fmr_to_risk(false_match_rate + UNCERTAIN_FMR_BAND),
        learn=fmr_to_risk(min(false_match_rate, MAX_ADAPTATION_FMR)),
    )


def classify_risk(risk: float, thresholds: Thresholds, maturity: float = 1.0) -> Verdict:
    """Return the verdict on `risk` by the thresholds only, without the session rules."""
    if risk <= thresholds.accept:
        return Verdict.ACCEPTED
    is_flagged = risk > thresholds.flag and risk > thresholds.compute_flag_threshold(maturity)
    return Verdict.FLAGGED if is_flagged else Verdict.UNCERTAIN


def explain_verdict(
    verdict: Verdict, risk: float, thresholds: Thresholds, *, is_provisional: bool
) -> list[str]:
    """Return the reason codes for a result of `classify_risk`."""
    if verdict == Verdict.FLAGGED:
        return ["unlike_profile", "provisional"] if is_provisional else ["unlike_profile"]
    if verdict == Verdict.UNCERTAIN:
        return ["thin_profile" if risk > thresholds.flag else "borderline"]
    return []


def fuse_risks(risks: Sequence[float]) -> float:
    """Return the risk of the mean z-score of `risks`."""
    return float(z_score_to_risk(fmean(map(risk_to_z_score, risks))))


def apply_session_rules(
    risk: float,
    thresholds: Thresholds,
    priors: Sequence[SessionPrior],
    *,
    is_provisional: bool,
    maturity: float = 1.0,
) -> RuleOutcome:
    """Return the verdict on `risk` after `priors`, which are oldest first.

    Priors count whatever their session, which the client chooses. The session only limits how often
    the verdict can be `uncertain`. `is_provisional` and `maturity` are the profile's.
    """
    fused_risk, reasons = risk, []
    if pending_risks := _get_pending_risks(priors):
        fused_risk = fuse_risks([*pending_risks, risk])
        reasons.append("judged_together")
    verdict = classify_risk(fused_risk, thresholds, maturity)
    reasons += explain_verdict(verdict, fused_risk, thresholds, is_provisional=is_provisional)
    if verdict == Verdict.ACCEPTED and not _has_required_margin(risk, thresholds, priors):
        verdict = Verdict.UNCERTAIN
        reasons.append("recent_failures")

    if verdict == Verdict.UNCERTAIN:
        session_priors = [prior for prior in priors if prior.same_session]
        if len(_get_pending_risks(session_priors)) == MAX_SESSION_ATTEMPTS - 1:
            verdict = Verdict.FLAGGED
            reasons = [reason for reason in reasons if reason != "thin_profile"]
            reasons += ["attempt_limit", "provisional"] if is_provisional else ["attempt_limit"]
    return RuleOutcome(verdict, fused_risk, tuple(reasons))


def _get_pending_risks(priors: Sequence[SessionPrior]) -> list[float]:
    """Return the risks of the `uncertain` attempts at the end of `priors`, at most two."""
    latest_first = reversed(priors[1 - MAX_SESSION_ATTEMPTS :])
    pending = takewhile(lambda prior: prior.verdict == Verdict.UNCERTAIN, latest_first)
    return [prior.risk for prior in pending]


def _has_required_margin(
    risk: float, thresholds: Thresholds, priors: Sequence[SessionPrior]
) -> bool:
    """Return whether the passes since the last failure, ending with `risk`, suffice to accept.

    An impostor who guesses passes rarely and narrowly, so each failure raises the required margin.
    """
    if risk > thresholds.accept:
        return False
    recent_risks = [prior.risk for prior in priors if prior.age_s < FAILURE_WINDOW_S]
    failure_count = sum(recent > thresholds.accept for recent in recent_risks)
    if not failure_count:
        return True
    passes = [risk, *takewhile(lambda recent: recent <= thresholds.accept, reversed(recent_risks))]
    if failure_count >= FAILURE_STREAK_LENGTH and len(passes) == 1:
        return False
    margin = sum(risk_to_z_score(thresholds.accept) - risk_to_z_score(passed) for passed in passes)
    return margin >= min(MARGIN_PER_FAILURE * failure_count, MAX_REQUIRED_MARGIN)
