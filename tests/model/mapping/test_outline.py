import numpy as np
import pytest

from model.mapping.new_users import add_new_clouds, fit_new_cloud
from model.mapping.outline import Outline, compute_outline, is_inside_polygon
from model.profile import build_profile, score
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds
from tests.model.mapping.typists import (
    EFFORT,
    ENROLLED_TYPISTS,
    REPETITIONS,
    UNSEEN_TYPISTS,
    build_enrolment,
    build_typist_profile,
    compute_typist_outline,
    encode_probes,
)

pytestmark = pytest.mark.slow

THRESHOLDS = compute_thresholds()


def measure_agreement(model, users):
    """Return the fractions of accepted attempts inside the outline, and of flagged ones outside."""
    accepted, flagged = [], []
    for user in users:
        attempts = encode_probes(model, [user] * 12 + UNSEEN_TYPISTS[4:])
        risks = score(model, build_typist_profile(model, user), attempts)
        inside = compute_typist_outline(model, user).contains(model.project(attempts))
        accepted += list(inside[risks <= THRESHOLDS.accept])
        flagged += list(~inside[risks > THRESHOLDS.flag])
    return np.mean(accepted), np.mean(flagged)


def test_compute_outline_agrees_with_verdicts(model):
    assert min(measure_agreement(model, ENROLLED_TYPISTS)) > 0.9


@pytest.mark.parametrize("user_count", [1, 2])
def test_compute_outline_excludes_impostors_with_one_or_two_users(user_count):
    model = train(build_enrolment(ENROLLED_TYPISTS[:user_count]), TrainingSettings(effort=EFFORT))
    assert min(measure_agreement(model, ENROLLED_TYPISTS[:user_count])) > 0.85


def test_compute_outline_covers_user_enrolled_after_training(model):
    users = UNSEEN_TYPISTS[:4]
    clouds = [
        fit_new_cloud(model, each.name, each.generate_attempts(0, REPETITIONS)) for each in users
    ]
    assert min(measure_agreement(add_new_clouds(model, clouds), users)) > 0.85


def test_compute_outline_has_one_part_for_each_mode_of_bimodal_user(model):
    genuine = encode_probes(model, ENROLLED_TYPISTS[:2])
    outline = compute_outline(
        model, build_profile(model, genuine, genuine[:0]), genuine, accept=100
    )
    points = model.project(genuine)
    for polygon in outline.polygons[:2]:
        assert 0.43 < is_inside_polygon(polygon, points).mean() < 0.55


def test_compute_outline_grows_with_accept_threshold(model):
    def measure_extent(accept):
        return sum(
            np.ptp(compute_typist_outline(model, user, accept).polygons[0])
            for user in ENROLLED_TYPISTS
        )

    assert measure_extent(THRESHOLDS.accept) < measure_extent(95)


def test_outline_contains_checks_every_polygon():
    notched = np.array([[0, 0], [4, 0], [4, 4], [2, 1], [0, 4]], float)
    outline = Outline(np.zeros(2), (notched, notched[::-1] + 10), notched)
    points = np.array([[1, 1], [2, 3], [-1, 1], [5, 1], [11, 11], [12, 13]], float)
    assert outline.contains(points).tolist() == [True, False, False, False, True, False]
