from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from model.evaluation import forgery as forgery_module
from model.evaluation.baseline_features import compute_holds_and_gaps
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import average_over_users
from model.evaluation.forgery import evaluate_forgery, generate_forgeries
from model.evaluation.poisoning import evaluate_poisoning
from model.evaluation.session_simulator import SessionSimulator
from model.evaluation.sessions import evaluate_sessions
from model.evaluation.short_enrolment import evaluate_short_enrolment
from model.verdict import Thresholds, Verdict, compute_thresholds
from tests.model.evaluation.data import simulate_enrolment

THRESHOLDS = compute_thresholds()
GOOD, BORDERLINE, BAD = 5.0, (THRESHOLDS.accept + THRESHOLDS.flag) / 2, 95.0
MATURE_PROFILE = SimpleNamespace(is_provisional=False, maturity=1.0)


def with_threshold(fold, risk):
    return replace(fold, thresholds=Thresholds(accept=risk, flag=risk, learn=risk))


def test_session_simulator_ends_session_at_final_verdict():
    simulator = SessionSimulator(MATURE_PROFILE, THRESHOLDS, session_interval_s=86_400)
    for risk in (GOOD, BORDERLINE, GOOD, BAD, BORDERLINE):
        simulator.submit_attempt(risk)
    assert simulator.outcomes == [Verdict.ACCEPTED, Verdict.ACCEPTED, Verdict.FLAGGED]


@pytest.mark.parametrize("retry", [True, False])
def test_session_simulator_keeps_failures_across_sessions(retry):
    marginal = THRESHOLDS.accept - 0.1
    assert SessionSimulator(MATURE_PROFILE, THRESHOLDS, retry=retry).accepts_any([marginal])
    assert not SessionSimulator(MATURE_PROFILE, THRESHOLDS, retry=retry).accepts_any(
        [BAD] * 6 + [marginal]
    )


@pytest.mark.parametrize(("risk", "expected"), [(99.99, 1), (0.01, 0)])
@pytest.mark.slow
def test_attack_metrics_saturate_at_extreme_thresholds(fold, risk, expected):
    fixed = with_threshold(fold, risk)
    metrics = average_over_users(evaluate_sessions(fixed) | evaluate_forgery(fixed))
    assert metrics.pop("session_owner_flagged") == 1 - expected
    assert len(metrics) == 7
    assert set(metrics.values()) == {expected}


@pytest.mark.slow
def test_evaluate_sessions_favours_genuine_users(fold):
    metrics = average_over_users(evaluate_sessions(fold))
    assert metrics["session_owner_accepted"] > metrics["session_stranger_accepted"] + 0.3


def make_permissive_pair(fold, user, attacker):
    pair = replace(fold, split=replace(fold.split, users=(user,), impostors=(attacker,)))
    scores = fold.score_rows(fold.build_user_profile(user), fold.split.get_rows(attacker))
    return with_threshold(pair, np.quantile(scores, 0.8))


@pytest.mark.slow
def test_evaluate_poisoning_shows_gain_at_permissive_threshold(fold):
    pairs = product(fold.split.users, fold.split.impostors)
    results = [evaluate_poisoning(make_permissive_pair(fold, *pair)) for pair in pairs]
    gains = [average_over_users(result)["poisoning_gain_owner_away"] for result in results]
    assert np.mean(gains) > 0.1


@pytest.mark.slow
def test_evaluate_poisoning_shows_no_gain_without_adaptation(fold):
    pair = make_permissive_pair(fold, fold.split.users[0], fold.split.impostors[0])
    frozen = replace(pair, thresholds=replace(pair.thresholds, learn=-1))
    metrics = average_over_users(evaluate_poisoning(frozen))
    assert metrics["poisoning_frozen_accepted"] == pytest.approx(0.8, abs=0.02)
    assert metrics["poisoning_gain_owner_away"] == metrics["poisoning_gain_owner_active"] == 0


def test_generate_forgeries_puts_largest_cluster_first():
    keys_ms = simulate_enrolment([1, 1]).keys_ms
    forged = generate_forgeries(keys_ms[[0, 1, 1, 1]])
    np.testing.assert_allclose(
        compute_holds_and_gaps(forged), compute_holds_and_gaps(keys_ms[[1, 0]])
    )


@pytest.mark.slow
def test_evaluate_forgery_excludes_victim_attempts(fold, monkeypatch):
    collected = []
    monkeypatch.setattr(
        forgery_module, "generate_forgeries", lambda keys, _: collected.append(keys) or keys[:10]
    )
    evaluate_forgery(fold)
    data = fold.split.data
    for user, keys_ms in zip(fold.split.users, collected, strict=True):
        np.testing.assert_array_equal(keys_ms, data.keys_ms[data.person != user])


@pytest.mark.slow
def test_evaluate_short_enrolment_tests_whole_next_sitting(fold, monkeypatch):
    tested, decide_rows = [], EvaluationContext.decide_rows

    def record_call(self, profile, rows, *, adapt):
        if adapt:
            tested.append((profile.enrolled_count, rows[0] % 120, len(rows)))
        return decide_rows(self, profile, rows, adapt=adapt)

    monkeypatch.setattr(EvaluationContext, "decide_rows", record_call)
    metrics = evaluate_short_enrolment(fold)
    assert set(tested) == {(20, 20, 20), (50, 60, 20), (100, 100, 20)}
    assert set(metrics["next_sitting_flagged_after_50"]) == set(fold.split.impostors)
