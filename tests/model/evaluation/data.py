"""Simulated enrolments of any shape."""

import numpy as np

from capture.simulation import simulate_typists
from model.enrolment import Enrolment

TINY_EFFORT = 0.02


def simulate_enrolment(counts, key_count=11, sitting_size=20, first_index=0):
    typists = simulate_typists(len(counts), key_count)
    return Enrolment(
        np.concatenate(
            [
                typist.generate_attempts(first_index, n)
                for typist, n in zip(typists, counts, strict=True)
            ]
        ),
        np.repeat([typist.name for typist in typists], counts),
        np.concatenate([np.arange(count) // sitting_size for count in counts]),
    )
