import numpy as np
import pytest

from model.comparator.clock import MAX_PENALTY, estimate_clock


def simulate_durations(attempt_count, step_ms, seed=0):
    durations_ms = np.random.default_rng(seed).uniform(60, 220, (attempt_count, 19))
    return np.rint(durations_ms / step_ms) * step_ms


@pytest.mark.parametrize("step_ms", [4.0, 5.0, 6.5])
def test_estimate_clock_finds_step_in_five_attempts(step_ms):
    clock = estimate_clock(simulate_durations(5, step_ms))

    assert clock.step_ms == pytest.approx(step_ms, rel=0.01)
    assert clock.regularity > 0.8


def test_estimate_clock_finds_no_step_in_fine_timings():
    assert estimate_clock(simulate_durations(20, 0.1)).regularity == 0


@pytest.mark.parametrize("step_ms", [0.1, 1.0, 4.0, 8.0, 15.625, 20.0])
def test_compute_penalties_spares_same_clock(step_ms):
    clock = estimate_clock(simulate_durations(5, step_ms))

    penalties = clock.compute_penalties(simulate_durations(200, step_ms, seed=1))

    assert penalties.min() >= 0
    assert penalties.mean() < 0.1


@pytest.mark.parametrize(("enrolment_step_ms", "probe_step_ms"), [(8.0, 0.1), (0.1, 8.0)])
def test_compute_penalties_is_capped_for_other_clock(enrolment_step_ms, probe_step_ms):
    clock = estimate_clock(simulate_durations(5, enrolment_step_ms))

    penalties = clock.compute_penalties(simulate_durations(200, probe_step_ms, seed=1))

    assert np.median(penalties) == pytest.approx(MAX_PENALTY, abs=0.01)
    assert penalties.max() == pytest.approx(MAX_PENALTY)


def test_compute_penalties_is_zero_without_short_durations():
    durations_ms = np.full((5, 19), 400.0)

    assert not estimate_clock(durations_ms).compute_penalties(durations_ms).any()
