from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from capture.simulation import simulate_typists
from model.mapping.fitting import fit_projector
from model.projector import INFLUENCE_RADIUS
from model.training import TrainingSettings, train
from tests.model.mapping.typists import (
    EFFORT,
    ENROLLED_TYPISTS,
    UNSEEN_TYPISTS,
    build_enrolment,
    compute_probe_centres,
)

pytestmark = pytest.mark.slow


def refit_projector(model, typists, previous, count=100):
    enrolment = build_enrolment(typists, count)
    return fit_projector(model, enrolment, previous=previous, seed=0, effort=EFFORT)


def test_train_keeps_old_clusters_and_separates_new_ones(model):
    typists = UNSEEN_TYPISTS[:3] + ENROLLED_TYPISTS[::-1]
    settings = TrainingSettings(seed=1, effort=EFFORT)
    retrained = train(build_enrolment(typists), settings, previous=model)
    before = compute_probe_centres(model, ENROLLED_TYPISTS)
    shifts = np.linalg.norm(compute_probe_centres(retrained, ENROLLED_TYPISTS) - before, axis=1)
    assert shifts.mean() < 0.02 * np.linalg.norm(np.ptp(before, axis=0))
    assert (
        cdist(compute_probe_centres(retrained, UNSEEN_TYPISTS[:3]), before).min() > INFLUENCE_RADIUS
    )


def test_fit_projector_keeps_centres_of_format_1_model(model):
    previous = replace(model, projector=replace(model.projector, clouds=None))
    projector = refit_projector(model, ENROLLED_TYPISTS, previous)
    np.testing.assert_array_equal(projector.cluster_centres, model.projector.cluster_centres)
    assert projector.clouds is not None


def test_fit_projector_drops_removed_user(model):
    projector = refit_projector(model, ENROLLED_TYPISTS[1:], model)
    assert {len(array) for array in projector.to_arrays().values()} == {len(ENROLLED_TYPISTS) - 1}
    np.testing.assert_array_equal(projector.cluster_centres, model.projector.cluster_centres[1:])
    assert model.projector.user_digests[0] not in projector.user_digests


def test_fit_projector_ignores_previous_parameters_of_removed_user(model):
    projector = refit_projector(model, ENROLLED_TYPISTS[1:], model)
    scrambled = {name: array.copy() for name, array in model.projector.to_arrays().items()}
    for array in scrambled.values():
        array[0] = 7
    previous = replace(model, projector=type(projector).from_arrays(scrambled))
    for name, array in refit_projector(model, ENROLLED_TYPISTS[1:], previous).to_arrays().items():
        np.testing.assert_array_equal(array, projector.to_arrays()[name], name)


def test_train_keeps_cluster_centres_after_password_change(model):
    shorter = build_enrolment(simulate_typists(len(ENROLLED_TYPISTS), key_count=7), 20)
    retrained = train(shorter, TrainingSettings(effort=0.01), previous=model)
    np.testing.assert_array_equal(
        retrained.projector.cluster_centres, model.projector.cluster_centres
    )


@pytest.mark.parametrize("user_count", [1, 2])
def test_fit_projector_supports_one_or_two_users(model, user_count):
    small = replace(
        model, projector=refit_projector(model, ENROLLED_TYPISTS[:user_count], None, count=20)
    )
    assert (
        np.abs(
            compute_probe_centres(small, ENROLLED_TYPISTS[:user_count])
            - small.projector.cluster_centres
        ).max()
        < INFLUENCE_RADIUS
    )


def test_fit_projector_is_finite_for_constant_timings(model):
    enrolment = build_enrolment(ENROLLED_TYPISTS[:2], 20).take(np.repeat([0, 20], 20))
    projector = fit_projector(model, enrolment, previous=model, seed=0, effort=EFFORT)
    assert all(np.isfinite(array).all() for array in projector.to_arrays().values())
