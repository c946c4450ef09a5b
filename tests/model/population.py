"""A simulated population, and helpers that train and enrol on it."""

import numpy as np

from capture.simulation import simulate_typists
from model.enrolment import Enrolment
from model.profile import build_profile_from_log
from model.training import TrainingSettings, train

ENROLMENT_SIZE = 200
TYPISTS = simulate_typists(40)
ENROLLED_TYPISTS, IMPOSTOR_TYPISTS = TYPISTS[:6], TYPISTS[10:]


def build_enrolment(typists, attempt_count=ENROLMENT_SIZE):
    keys_ms = np.concatenate([typist.generate_attempts(0, attempt_count) for typist in typists])
    person = np.repeat([typist.name for typist in typists], attempt_count)
    return Enrolment(keys_ms, person, np.ones(len(person), np.int64))


def train_quick_model(typists, attempt_count=ENROLMENT_SIZE, **settings):
    settings = TrainingSettings(**{"effort": 0.02, "with_map": False} | settings)
    return train(build_enrolment(typists, attempt_count), settings)


def enrol_attempts(model, keys_ms):
    return build_profile_from_log(model, keys_ms, np.zeros(len(keys_ms), bool))


def enrol_typist(model, typist, attempt_count=ENROLMENT_SIZE):
    return enrol_attempts(model, typist.generate_attempts(0, attempt_count))


def generate_probes(typists, count=50):
    return np.concatenate([typist.generate_attempts(ENROLMENT_SIZE, count) for typist in typists])
