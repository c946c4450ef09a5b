import numpy as np
import pytest

from model.features import compute_durations
from model.quantisation import MAX_PENALTY, TimingQuantisation
from tests.model.population import ENROLLED_TYPISTS

KEYS_MS = ENROLLED_TYPISTS[0].generate_attempts(0, 40)


@pytest.mark.parametrize("tick_ms", [4, 8, 10, 15.625, 1000 / 60])
def test_estimate_finds_tick_despite_noise(tick_ms):
    noise_ms = np.random.default_rng(0).normal(0, 0.4, KEYS_MS.shape)
    quantisation = TimingQuantisation.estimate(
        compute_durations(np.round(KEYS_MS / tick_ms) * tick_ms + noise_ms)
    )
    assert quantisation.tick_ms == pytest.approx(tick_ms, rel=0.01)
    assert 0 < quantisation.compute_penalty(compute_durations(KEYS_MS)).max() <= MAX_PENALTY


def test_estimate_finds_no_tick_in_fine_clock():
    assert TimingQuantisation.estimate(compute_durations(KEYS_MS)) is None
    assert TimingQuantisation.estimate(compute_durations(KEYS_MS.round())) is None


def test_quantisation_ignores_long_durations():
    slow_ms = np.full((20, 21), 1003.0)
    assert TimingQuantisation.estimate(slow_ms) is None
    assert not TimingQuantisation(tick_ms=8, regularity=1).compute_penalty(slow_ms).any()
