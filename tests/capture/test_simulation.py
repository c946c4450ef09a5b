import numpy as np
import pytest

from capture.simulation import SITTING_SIZE, simulate_typists
from capture.timings import MAX_KEYS, MIN_KEYS, find_timing_error


@pytest.fixture(scope="module")
def keys_ms():
    """(typist, repetition, key, 2)"""
    return np.stack(
        [typist.generate_attempts(0, 8 * SITTING_SIZE) for typist in simulate_typists(20)]
    )


@pytest.mark.parametrize("key_count", [MIN_KEYS, MAX_KEYS])
def test_generate_attempts_returns_valid_timings_from_zero(key_count):
    attempts = simulate_typists(1, key_count)[0].generate_attempts(0, 200)
    assert attempts.shape == (200, key_count, 2)
    assert not attempts[:, 0, 0].any()
    assert not any(find_timing_error(attempt) for attempt in attempts.tolist())


def test_generate_attempts_is_independent_of_requested_range(keys_ms):
    typist = simulate_typists(3)[2]
    assert typist.name == "sim-03"
    assert np.array_equal(typist.generate_attempts(49, 53), keys_ms[2, 49:102])
    assert np.array_equal(typist.generate_attempts(100, 1), keys_ms[2, 100:101])
    assert typist.generate_attempts(7, 0).shape == (0, 11, 2)


def test_simulate_typists_depends_on_seed(keys_ms):
    assert not np.array_equal(
        simulate_typists(1, seed=1)[0].generate_attempts(0, 1), keys_ms[0, :1]
    )


def test_generate_attempts_rejects_negative_index():
    with pytest.raises(ValueError, match="first=-1"):
        simulate_typists(1)[0].generate_attempts(-1, 5)


def test_simulated_duration_decays_with_practice(keys_ms):
    later = np.stack([typist.generate_attempts(5_000_000, 200) for typist in simulate_typists(20)])
    first, eighth, far = (
        np.median(keys[:, :, -1, 1]) for keys in (keys_ms[:, :50], keys_ms[:, -50:], later)
    )
    assert 1.2 < first / eighth < 1.4
    assert 0.9 < far / eighth < 1.05


def test_simulated_attempts_contain_overlapping_keys(keys_ms):
    is_overlap = keys_ms[:, :, 1:, 0] < keys_ms[:, :, :-1, 1]
    assert 0.02 < is_overlap.mean() < 0.2


def test_simulated_attempts_contain_pauses(keys_ms):
    gaps_ms = np.diff(keys_ms[..., 0])
    is_pause = gaps_ms > 2.5 * np.median(gaps_ms, axis=1, keepdims=True)
    assert 0.005 < is_pause.mean() < 0.05


def test_simulated_attempts_cluster_by_typist(keys_ms):
    intervals = np.log(np.concatenate([np.diff(keys_ms)[..., 0], np.diff(keys_ms[..., 0])], axis=2))
    medians = np.median(intervals[:, :200], axis=1)
    nearest = np.abs(intervals[:, 200:, None] - medians).sum(axis=3).argmin(axis=2)
    assert (nearest == np.arange(20)[:, None]).mean() > 0.9
