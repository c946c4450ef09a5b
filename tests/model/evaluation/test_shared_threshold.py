import numpy as np
import pytest
from scipy.stats import norm

from model.evaluation.shared_threshold import estimate_pooled_rates

QUANTILES = norm.ppf(np.linspace(0.0005, 0.9995, 1000))


def test_estimate_pooled_rates_matches_normal_distributions():
    rates = estimate_pooled_rates({"only": (QUANTILES, QUANTILES + 3)})

    assert rates["eer_pooled"].value == pytest.approx(norm.cdf(-1.5), abs=0.002)
    expected_fnmr = norm.sf(3 + norm.ppf(0.01))
    assert rates["fnmr_at_1_percent_fmr"].value == pytest.approx(expected_fnmr, abs=0.01)
    assert rates["eer_pooled"].low is None


def test_estimate_pooled_rates_counts_offsets_between_separable_users():
    scores = {f"{offset}": (QUANTILES + offset, QUANTILES + offset + 8) for offset in range(12)}

    eer = estimate_pooled_rates(scores)["eer_pooled"]

    assert 0 < eer.low < eer.value < eer.high < 0.3
