import numpy as np
import pytest

from model.mapping.decision_map import NO_USER, compute_decision_map
from model.verdict import compute_thresholds
from tests.model.mapping.typists import (
    ENROLLED_TYPISTS,
    REPETITIONS,
    build_enrolment,
    build_typist_profile,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def decision_map(model):
    profiles = [build_typist_profile(model, typist) for typist in ENROLLED_TYPISTS]
    user_indices = np.repeat(range(len(ENROLLED_TYPISTS)), REPETITIONS)
    keys_ms, accept = build_enrolment(ENROLLED_TYPISTS).keys_ms, compute_thresholds().accept
    return compute_decision_map(
        model, profiles, keys_ms, user_indices, accept, lambda stage, done: None
    )


def to_pixel_indices(decision_map, positions):
    low, high = decision_map.bounds
    x, y = ((positions - low) / (high - low)).T
    height, width = decision_map.gradient_magnitude.shape
    return ((1 - y) * height).astype(int), (x * width).astype(int)


def test_decision_map_assigns_each_cluster_centre_to_its_user(model, decision_map):
    centre_pixels = to_pixel_indices(decision_map, model.projector.cluster_centres)
    assert decision_map.accepted_as[centre_pixels].tolist() == list(range(len(ENROLLED_TYPISTS)))
    assert decision_map.confidence[centre_pixels].min() > 0.5


def test_decision_map_assigns_open_space_to_no_user(decision_map):
    is_rejected = decision_map.accepted_as == NO_USER
    assert is_rejected.mean() > 0.2
    assert not decision_map.confidence[is_rejected].any()


def test_decision_map_gradient_peaks_outside_cluster_centres(model, decision_map):
    centre_pixels = to_pixel_indices(decision_map, model.projector.cluster_centres)
    assert np.median(decision_map.gradient_magnitude[centre_pixels]) < np.quantile(
        decision_map.gradient_magnitude, 0.9
    )


def test_decision_map_has_disagreement_only_outside_cluster_centres(model, decision_map):
    centre_pixels = to_pixel_indices(decision_map, model.projector.cluster_centres)
    assert not decision_map.disagreement[centre_pixels].any()
    assert decision_map.disagreement.any()


def test_decision_map_measures_reconstruction_on_held_out_fifth(decision_map):
    assert decision_map.reconstruction.attempts == len(ENROLLED_TYPISTS) * REPETITIONS / 5
    assert (
        0
        < decision_map.reconstruction.embedding_error
        < decision_map.reconstruction.timing_error
        < 1
    )
    assert decision_map.reconstruction.identification_agreement > 0.8
