"""Simulated inputs for the comparator's tests."""

import numpy as np

from model.comparator.simulator import Simulator


def simulate_episodes(*, episode_count=1, key_count=10, enrolment_size=20, probe_count=20, seed=1):
    """Return episodes with `probe_count` genuine probes and as many impostor probes."""
    return Simulator(np.random.default_rng(seed)).sample_episodes(
        episode_count=episode_count,
        key_count=key_count,
        enrolment_size=enrolment_size,
        genuine_count=probe_count,
        impostor_count=probe_count,
    )


def simulate_histories(*, user_count, attempt_count, key_count=6):
    """Return (user_count, attempt_count, 2 * key_count - 1) durations."""
    return simulate_episodes(
        episode_count=user_count, key_count=key_count, enrolment_size=attempt_count
    ).enrolment_ms
