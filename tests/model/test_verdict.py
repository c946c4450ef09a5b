import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.adaptation import should_adapt
from model.maturity import describe_maturity
from model.risk import fmr_to_risk, risk_to_fmr
from model.verdict import (
    FAILURE_WINDOW_S,
    REASONS,
    SessionPrior,
    Verdict,
    apply_session_rules,
    classify_risk,
    compute_thresholds,
)

THRESHOLDS = compute_thresholds()
GOOD, MARGINAL, BORDERLINE, BAD = 15.0, 44.0, 65.0, 88.0
RISKS = st.floats(1, 99)


def make_priors(*risks, same_session=False, age_s=5.0):
    return [
        SessionPrior(risk, classify_risk(risk, THRESHOLDS), same_session, age_s) for risk in risks
    ]


def apply_rules(risk, priors=(), *, is_provisional=False, maturity=1.0):
    return apply_session_rules(
        risk, THRESHOLDS, priors, is_provisional=is_provisional, maturity=maturity
    )


@given(st.floats(1e-6, 0.999))
def test_risk_to_fmr_inverts_fmr_to_risk(fmr):
    assert risk_to_fmr(fmr_to_risk(fmr)) == pytest.approx(fmr, rel=1e-6)
    assert (fmr_to_risk(fmr) > 50) == (fmr > 0.01)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1])
def test_compute_thresholds_are_ordered(rate):
    thresholds = compute_thresholds(rate)
    assert (
        thresholds.learn
        <= thresholds.accept
        < thresholds.flag
        < thresholds.compute_flag_threshold(0.5)
        < 100
    )
    assert risk_to_fmr(thresholds.accept) == pytest.approx(rate)


@pytest.mark.parametrize("rate", [0, 0.5, float("nan")])
def test_compute_thresholds_rejects_rate_out_of_range(rate):
    with pytest.raises(ValueError, match="false match rate"):
        compute_thresholds(rate)


@pytest.mark.parametrize(
    ("risk", "expected"), [(GOOD, "accepted"), (MARGINAL, "uncertain"), (BAD, "flagged")]
)
def test_session_rules_fuse_retry_with_uncertain_attempt(risk, expected):
    outcome = apply_rules(risk, make_priors(BORDERLINE, same_session=True))
    assert outcome.verdict == expected
    assert "judged_together" in outcome.reasons


def test_session_rules_reject_marginal_pass_after_flag():
    assert apply_rules(MARGINAL, make_priors(BAD, same_session=True)).verdict == Verdict.UNCERTAIN


def test_session_rules_do_not_fuse_with_accepted_attempt():
    assert (
        apply_rules(BORDERLINE, make_priors(GOOD, same_session=True)).verdict == Verdict.UNCERTAIN
    )


def test_session_rules_require_retry_after_failures():
    outcome = apply_rules(GOOD, make_priors(BAD, BORDERLINE, BAD))
    assert (outcome.verdict, outcome.reasons) == (Verdict.UNCERTAIN, ("recent_failures",))


def test_session_rules_accept_second_pass_after_failures():
    first_pass = SessionPrior(GOOD, Verdict.UNCERTAIN, same_session=True, age_s=1)
    assert apply_rules(GOOD, [*make_priors(BAD, BAD, BAD), first_pass]).verdict == Verdict.ACCEPTED


def test_session_rules_ignore_expired_failures():
    priors = make_priors(BAD, BAD, BAD, age_s=FAILURE_WINDOW_S)
    assert apply_rules(GOOD, priors).verdict == Verdict.ACCEPTED


@pytest.mark.parametrize(
    ("risk", "failure_indices", "maturity", "expected"),
    [
        (fmr_to_risk(0.004), [-7], 1, True),
        (fmr_to_risk(0.004), [-6], 1, False),
        (fmr_to_risk(0.001), [-2, -1], 1, True),
        (fmr_to_risk(0.001), [-3, -2, -1], 1, False),
        (GOOD, [-2, -1], 0.5, True),
        (GOOD, [-3, -2, -1], 0.5, False),
        (THRESHOLDS.accept - 0.1, [], 1, False),
    ],
)
def test_should_adapt_requires_streak_of_passes(risk, failure_indices, maturity, expected):
    assert should_adapt(risk, THRESHOLDS, failure_indices, maturity) == expected


@pytest.mark.parametrize(
    ("risk", "profile", "expected"),
    [
        (THRESHOLDS.flag + 1, {}, ("unlike_profile",)),
        (THRESHOLDS.flag + 1, {"maturity": 0.2}, ("thin_profile",)),
        (95, {"is_provisional": True, "maturity": 0.2}, ("unlike_profile", "provisional")),
    ],
)
def test_session_rules_flag_by_profile_maturity(risk, profile, expected):
    assert apply_rules(risk, **profile).reasons == expected


@given(RISKS, st.lists(RISKS, max_size=10), st.booleans(), st.floats(0.1, 1))
def test_session_rules_never_accept_risk_above_threshold(risk, prior_risks, same_session, maturity):
    priors = make_priors(*prior_risks, same_session=same_session)
    outcome = apply_rules(risk, priors, maturity=maturity)
    assert set(outcome.reasons) <= set(REASONS)
    if outcome.verdict == Verdict.ACCEPTED:
        assert risk <= THRESHOLDS.accept + 1e-9
    assert apply_rules(risk, maturity=maturity).verdict == classify_risk(risk, THRESHOLDS, maturity)


def test_describe_maturity_rises_with_attempt_count():
    levels = [describe_maturity(count).level for count in (4, 5, 50, 150)]
    assert levels == ["enrolling", "young", "fair", "strong"]
