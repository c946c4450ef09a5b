import numpy as np
import pytest
from scipy.stats import binomtest

from model.evaluation.estimate import (
    Estimate,
    bootstrap_user_mean,
    compute_conservative_interval,
    compute_wilson_interval,
)

USERS = {str(n): value for n, value in enumerate(np.random.default_rng(1).normal(size=200))}


def test_bootstrap_user_mean_spans_two_standard_errors():
    estimate = bootstrap_user_mean([USERS])
    standard_error = np.std(list(USERS.values())) / len(USERS) ** 0.5
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


def test_bootstrap_user_mean_resamples_folds_together():
    once, four_times = bootstrap_user_mean([USERS]), bootstrap_user_mean([USERS] * 4)
    assert (four_times.low, four_times.high) == pytest.approx((once.low, once.high))


def test_bootstrap_user_mean_gives_no_interval_for_one_user():
    assert bootstrap_user_mean([{"a": 0.25}, {"a": 0.75}]) == Estimate(0.5)


@pytest.mark.parametrize("errors", [0, 3, 40])
def test_compute_wilson_interval_matches_scipy(errors):
    estimate = compute_wilson_interval(errors / 40, 40)
    expected = binomtest(errors, 40).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


def test_compute_conservative_interval_has_width_without_errors():
    assert compute_conservative_interval([{"a": 0.0, "b": 0.0}], 10).high > 0.25
