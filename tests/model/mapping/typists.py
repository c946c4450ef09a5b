"""Simulated typists, and helpers that project their attempts."""

import numpy as np

from capture.simulation import simulate_typists
from model.enrolment import Enrolment
from model.mapping.outline import compute_outline
from model.profile import build_profile

EFFORT = 0.1
REPETITIONS = 100
_ALL_TYPISTS = simulate_typists(20)
ENROLLED_TYPISTS, UNSEEN_TYPISTS = _ALL_TYPISTS[:8], _ALL_TYPISTS[8:]


def build_enrolment(typists, count=REPETITIONS):
    return Enrolment(
        np.concatenate([typist.generate_attempts(0, count) for typist in typists]),
        np.repeat([typist.name for typist in typists], count),
        np.ones(count * len(typists), np.int64),
    )


def encode_probes(model, typists, count=50):
    return model.encode(
        np.concatenate([typist.generate_attempts(REPETITIONS, count) for typist in typists])
    )


def compute_probe_centres(model, typists):
    return np.array(
        [np.median(model.project(encode_probes(model, [typist])), axis=0) for typist in typists]
    )


def build_typist_profile(model, typist):
    genuine = model.encode(typist.generate_attempts(0, REPETITIONS))
    return build_profile(model, genuine, genuine[:0])


def compute_typist_outline(model, typist, *accept):
    genuine = model.encode(typist.generate_attempts(0, REPETITIONS))
    return compute_outline(model, build_typist_profile(model, typist), genuine, *accept)
