import numpy as np
import pytest

from tests.model.comparator.simulated import simulate_episodes


@pytest.mark.parametrize("key_count", [2, 64])
def test_simulator_returns_valid_durations(key_count):
    batch = simulate_episodes(episode_count=3, key_count=key_count, enrolment_size=7)

    assert batch.enrolment_ms.shape == (3, 7, 2 * key_count - 1)
    assert batch.probes_ms.shape == (3, 40, 2 * key_count - 1)
    assert np.isfinite(batch.probes_ms).all()
    assert batch.probes_ms.min() >= 0


def test_simulator_repeats_with_same_seed():
    assert np.array_equal(simulate_episodes(seed=3).probes_ms, simulate_episodes(seed=3).probes_ms)


def test_simulator_puts_genuine_probes_nearer_than_impostors():
    batch = simulate_episodes(episode_count=50)

    location_ms = np.median(batch.enrolment_ms, axis=1, keepdims=True)
    distances_ms = np.abs(batch.probes_ms - location_ms)
    genuine_ms, impostor_ms = np.split(distances_ms, [batch.genuine_count], axis=1)
    assert 1.5 * np.median(genuine_ms) < np.median(impostor_ms)
