import numpy as np
import pytest

from model.batching import detect_batch_intervals, simulate_batching
from model.features import compute_durations
from tests.model.population import IMPOSTOR_TYPISTS, generate_probes

DURATIONS_MS = compute_durations(generate_probes(IMPOSTOR_TYPISTS, 10))


@pytest.mark.parametrize("interval_ms", [30, 50, 100])
def test_detect_batch_intervals_finds_interval_despite_jitter(interval_ms):
    jitter_ms = np.random.default_rng(0).uniform(0, 1, DURATIONS_MS.shape)

    detected_ms = detect_batch_intervals(simulate_batching(DURATIONS_MS, interval_ms) + jitter_ms)

    assert np.mean(detected_ms == interval_ms) > 0.98


@pytest.mark.parametrize("tick_ms", [0.1, 8, 15.625, 16.667])
def test_detect_batch_intervals_ignores_keyboard_clocks(tick_ms):
    assert not detect_batch_intervals(simulate_batching(DURATIONS_MS, tick_ms)).any()


def test_simulate_batching_preserves_mean_durations():
    repeated_ms = np.repeat(DURATIONS_MS[:1], 500, axis=0)

    assert simulate_batching(repeated_ms, 50).mean(axis=0) == pytest.approx(DURATIONS_MS[0], abs=1)
