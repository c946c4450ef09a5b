from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.decision import Probe, RulesVersion, UserState, decide_attempt
from model.verdict import Verdict, classify_risk, compute_thresholds

THRESHOLDS = compute_thresholds()
GOOD, MARGINAL, BORDERLINE, BAD = 20.0, 44.0, 65.0, 88.0
RISK_LISTS = st.lists(st.floats(1, 99), min_size=1, max_size=25)


class DecisionClient:
    """Sends attempts for one user, five seconds apart."""

    def __init__(self, maturity=1.0, **options):
        self.state = UserState(SimpleNamespace(is_provisional=False, maturity=maturity))
        self.options = options
        self.seq = 0

    def send_attempt(self, risk, **fields):
        self.seq += 1
        probe = Probe(self.seq, risk, **{"time_s": 5.0 * self.seq, **fields})
        result, self.state = decide_attempt(self.state, probe, THRESHOLDS, **self.options)
        return result

    def get_verdicts(self, risks, **fields):
        return [self.send_attempt(risk, **fields).verdict for risk in risks]


@pytest.mark.parametrize(
    "make_fields",
    [
        lambda _: {},
        lambda _: {"session": "one"},
        lambda index: {"session": str(index)},
        lambda index: {"session": str(index), "device": str(index)},
    ],
    ids=["no session", "one session", "new sessions", "new sessions and devices"],
)
def test_decide_attempt_rejects_marginal_guesses(make_fields):
    client, risks = (
        DecisionClient(),
        [BAD, MARGINAL, BORDERLINE, BAD, GOOD, BAD, MARGINAL, MARGINAL] * 5,
    )
    results = [client.send_attempt(risk, **make_fields(index)) for index, risk in enumerate(risks)]
    assert Verdict.ACCEPTED not in [result.verdict for result in results]


@given(RISK_LISTS)
def test_decide_attempt_treats_omitted_session_as_one_session(risks):
    assert DecisionClient().get_verdicts(risks) == DecisionClient().get_verdicts(
        risks, session="one"
    )


@given(RISK_LISTS, st.floats(0.1, 1), st.sampled_from([None, "one"]))
def test_decide_attempt_is_final_within_three_attempts(risks, maturity, session):
    verdicts = DecisionClient(maturity).get_verdicts(risks, session=session)
    assert "uncertain " * 3 not in "".join(f"{verdict} " for verdict in verdicts)


def test_decide_attempt_ends_slow_session_at_attempt_limit():
    client = DecisionClient()
    results = [client.send_attempt(BORDERLINE, session="one", time_s=n * 3600) for n in range(3)]
    assert [result.verdict for result in results] == ["uncertain", "uncertain", "flagged"]
    assert "attempt_limit" in results[-1].reasons


def test_decide_attempt_does_not_average_with_ended_session():
    client = DecisionClient(maturity=0.3)
    client.get_verdicts([80.0] * 3, session="one")
    results = [client.send_attempt(GOOD, session="one") for _ in range(2)]
    assert [result.judged_score for result in results] == pytest.approx([GOOD, GOOD])
    assert results[-1].verdict == Verdict.ACCEPTED


@pytest.mark.parametrize("other_device", [None, "other"])
def test_decide_attempt_ignores_other_devices_on_trusted_device(other_device):
    client = DecisionClient()
    client.send_attempt(GOOD, device="laptop", session="shared")
    for risk in [BAD, BORDERLINE] * 14:
        client.send_attempt(risk, device=other_device, session="shared")
        assert (
            client.send_attempt(MARGINAL, device="laptop", session="shared").verdict == "accepted"
        )


def test_decide_attempt_keeps_trusted_device_failures_through_flood():
    client = DecisionClient()
    client.get_verdicts([GOOD, BAD, BAD, BAD], device="laptop")
    client.get_verdicts([BAD] * 30, device="other")
    assert client.send_attempt(GOOD, device="laptop").reasons[0] == "recent_failures"


def test_decide_attempt_keeps_guesser_failures_through_trusted_logins():
    client = DecisionClient()
    client.send_attempt(GOOD, device="laptop")
    client.get_verdicts([BAD] * 3)
    client.get_verdicts([GOOD] * 12, device="laptop")
    assert client.send_attempt(GOOD).verdict == Verdict.UNCERTAIN


def test_decide_attempt_reports_attempt_that_trust_rests_on():
    client = DecisionClient()
    client.send_attempt(GOOD, device="laptop")
    client.get_verdicts([BAD] * 12)
    result = client.send_attempt(GOOD, device="laptop", time_s=1e6)
    assert (result.from_trusted_device, result.oldest_prior_seq) == (True, 1)


@given(RISK_LISTS)
def test_decide_attempt_judges_independent_rows_alone(risks):
    expected = [classify_risk(risk, THRESHOLDS) for risk in risks]
    assert DecisionClient(independent=True).get_verdicts(risks) == expected


def test_decide_attempt_leaves_input_state_unchanged():
    client = DecisionClient()
    client.get_verdicts([GOOD, BAD], device="laptop")
    state, histories = client.state, dict(client.state.attempts_by_device)
    client.send_attempt(BAD, device="laptop")
    assert state.attempts_by_device == histories != client.state.attempts_by_device


@pytest.mark.parametrize(
    ("risks", "session", "expected"),
    [
        ([BAD, BAD, BAD, MARGINAL], None, ("accepted", ())),
        ([BORDERLINE] * 5, "one", ("uncertain", ("judged_together", "borderline"))),
        ([BAD, MARGINAL], "one", ("flagged", ("judged_together", "unlike_profile"))),
        ([55, 55, 55, GOOD], "one", ("uncertain", ("judged_together", "recent_failures"))),
    ],
)
def test_decide_attempt_keeps_version_1_rules(risks, session, expected):
    client = DecisionClient(rules_version=RulesVersion.V1)
    results = [client.send_attempt(risk, session=session) for risk in risks]
    assert (results[-1].verdict, results[-1].reasons) == expected
