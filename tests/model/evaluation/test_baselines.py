import numpy as np
import pytest
import torch

from capture.files.reader import read_attempts
from model.evaluation import classic_detectors
from model.evaluation.baseline_features import (
    build_key_times,
    compute_classic_timings,
    compute_holds_and_gaps,
)
from model.evaluation.classic_detectors import compute_scaled_manhattan_distance, score_extra_trees
from model.evaluation.estimate import average_over_users
from model.evaluation.plain_gadf import compute_per_sample_gadf, score_plain_gadf
from model.evaluation.rates import compute_eer
from model.evaluation.splits import make_folds
from model.evaluation.trials import build_trials, compute_eers
from tests.model.evaluation.data import simulate_enrolment


def test_scaled_manhattan_reproduces_killourhy_and_maxion(cmu_file):
    """Their protocol: enrol with 200, test with 200, and the first 5 of all 50 others."""
    timings = compute_classic_timings(read_attempts([cmu_file]).keys_ms).reshape(51, 400, 31)
    rates = [
        compute_eer(
            compute_scaled_manhattan_distance(user_timings[:200], user_timings[200:]),
            compute_scaled_manhattan_distance(
                user_timings[:200], np.delete(timings, n, 0)[:, :5].reshape(-1, 31)
            ),
        )
        for n, user_timings in enumerate(timings)
    ]
    assert round(np.mean(rates), 4) == 0.0962
    assert round(np.std(rates, ddof=1), 4) == 0.0694


def test_build_key_times_inverts_holds_and_gaps():
    keys_ms = simulate_enrolment([5]).keys_ms
    np.testing.assert_allclose(build_key_times(compute_holds_and_gaps(keys_ms)), keys_ms)


@pytest.mark.parametrize("detector", [score_extra_trees, score_plain_gadf])
@pytest.mark.slow
def test_trained_baselines_separate_users(detector, monkeypatch):
    monkeypatch.setattr(classic_detectors, "MAX_USERS_PER_FOREST", 4)
    split = make_folds(simulate_enrolment([60] * 8))[0]
    trials = build_trials(split)
    scores = detector(split, trials, seed=0, effort=0.05)
    assert average_over_users(compute_eers(trials, scores))["eer_insider"] < 0.1


def test_compute_per_sample_gadf_is_invariant_to_speed():
    series = torch.tensor([[80.0, 200, 120, 95]])
    torch.testing.assert_close(compute_per_sample_gadf(series), compute_per_sample_gadf(2 * series))
