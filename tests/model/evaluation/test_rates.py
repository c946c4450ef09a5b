import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from model.evaluation.det import compute_mean_det
from model.evaluation.rates import compute_eer, compute_fnmr_at_fmr

SCORE_ARRAYS = st.lists(st.integers(0, 8), min_size=1, max_size=30).map(
    lambda values: np.array(values, float)
)


@pytest.mark.parametrize(
    ("genuine", "impostor", "expected"),
    [
        ([1, 2], [3, 4], 0),
        ([3, 4], [1, 2], 1),
        ([5, 5], [5], 0.5),
        ([1, 2, 3, 5], [4, 6, 7, 8], 0.25),
    ],
)
def test_compute_eer_matches_known_cases(genuine, impostor, expected):
    assert compute_eer(np.array(genuine), np.array(impostor)) == pytest.approx(expected)


@given(SCORE_ARRAYS, SCORE_ARRAYS)
def test_compute_eer_matches_roc_curve_with_ties(genuine, impostor):
    is_genuine = [1] * len(genuine) + [0] * len(impostor)
    fmr, accepted, _ = roc_curve(is_genuine, -np.concatenate([genuine, impostor]))
    crossing = np.interp(1, fmr + accepted, fmr)
    assert compute_eer(genuine, impostor) == pytest.approx(crossing)


@given(SCORE_ARRAYS, SCORE_ARRAYS, st.sampled_from([0.01, 0.13, 0.5]))
def test_compute_fnmr_at_fmr_matches_exhaustive_search(genuine, impostor, fmr):
    lowest = min(
        np.mean(genuine > threshold)
        for threshold in range(-1, 9)
        if np.mean(impostor <= threshold) <= fmr
    )
    assert compute_fnmr_at_fmr(genuine, impostor, np.array([fmr])) == pytest.approx([lowest])


def test_compute_mean_det_stops_at_resolution_of_one_attempt():
    curve = compute_mean_det([(np.arange(50.0), np.arange(100.0))])
    assert 0.01 <= curve.fmr[0] < 0.012
    assert list(curve.fnmr) == sorted(curve.fnmr, reverse=True)
