"""Version 1 of the session rules, for re-deriving its decisions. Its behaviour is frozen."""

from collections.abc import Sequence

from model.verdict import (
    RuleOutcome,
    SessionPrior,
    Thresholds,
    Verdict,
    classify_risk,
    explain_verdict,
    fuse_risks,
)

MIN_FAILURE_COUNT = 3
MAX_FAILURE_AGE_S = 900.0


def apply_session_rules_v1(
    risk: float,
    thresholds: Thresholds,
    priors: Sequence[SessionPrior],
    *,
    is_provisional: bool,
    maturity: float,
) -> RuleOutcome:
    """Return the verdict on `risk`. `priors` is oldest first, and empty without a session."""
    pending_risks: list[float] = []
    for prior in priors:
        if prior.same_session:
            is_accepted = prior.verdict == Verdict.ACCEPTED
            pending_risks = [] if is_accepted else [*pending_risks, prior.risk]
    fused_risk, reasons = risk, []
    if pending_risks:
        fused_risk = fuse_risks([*pending_risks, risk])
        reasons.append("judged_together")

    verdict = classify_risk(fused_risk, thresholds, maturity)
    reasons += explain_verdict(verdict, fused_risk, thresholds, is_provisional=is_provisional)
    failures = [
        prior.risk > thresholds.accept and prior.age_s < MAX_FAILURE_AGE_S for prior in priors
    ]
    if verdict == Verdict.ACCEPTED and sum(failures) >= MIN_FAILURE_COUNT and failures[-1]:
        verdict = Verdict.UNCERTAIN
        reasons.append("recent_failures")
    return RuleOutcome(verdict, fused_risk, tuple(reasons))
