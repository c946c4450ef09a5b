from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from model.mapping.new_users import add_new_clouds, fit_new_cloud
from model.projector import INFLUENCE_RADIUS
from tests.model.mapping.typists import (
    ENROLLED_TYPISTS,
    REPETITIONS,
    UNSEEN_TYPISTS,
    compute_probe_centres,
    encode_probes,
)

pytestmark = pytest.mark.slow

NEW_TYPISTS = UNSEEN_TYPISTS[:3]


def add_typists(model, count=REPETITIONS):
    clouds = [
        fit_new_cloud(model, each.name, each.generate_attempts(0, REPETITIONS)[:count])
        for each in NEW_TYPISTS
    ]
    return add_new_clouds(model, clouds)


@pytest.fixture(scope="module")
def extended_model(model):
    return add_typists(model)


def test_add_new_clouds_gathers_later_attempts_in_own_cloud(extended_model):
    centres = extended_model.projector.cluster_centres
    points = extended_model.project(encode_probes(extended_model, NEW_TYPISTS))
    expected = np.repeat(range(len(ENROLLED_TYPISTS), len(centres)), 50)
    assert np.mean(cdist(points, centres).argmin(axis=1) == expected) > 0.85


def test_add_new_clouds_keeps_trained_clusters(model, extended_model):
    before, after = (
        compute_probe_centres(each, ENROLLED_TYPISTS) for each in (model, extended_model)
    )
    assert np.abs(after - before).max() < 0.05 * INFLUENCE_RADIUS


def test_add_new_clouds_keeps_centres_as_enrolment_grows(model, extended_model):
    np.testing.assert_array_equal(
        add_typists(model, 20).projector.cluster_centres, extended_model.projector.cluster_centres
    )


def test_add_new_clouds_leaves_format_1_model_unchanged(model):
    old_model = replace(model, projector=replace(model.projector, clouds=None))
    assert add_typists(old_model) is old_model
