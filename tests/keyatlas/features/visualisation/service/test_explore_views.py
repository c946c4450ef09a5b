import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from keyatlas.core.errors import NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.visualisation.explore import polling
from keyatlas.features.visualisation.explore.attempts import MISSING_ATTEMPTS_MESSAGE
from keyatlas.features.visualisation.explore.catalogue import ProjectionRequest
from keyatlas.features.visualisation.service.explore import (
    draw_sample,
    prepare_drift_trails,
    prepare_projection,
    prepare_risk_map,
)
from tests.support.deployment import wait_until
from tests.support.logins import send_login_body
from tests.support.own_passwords import Site
from tests.support.typists import ENROLLED, REPETITIONS, build_typical_body

VICTIM, INSIDER, BYSTANDER = ENROLLED[:3]
AUDITOR = Actor("an-auditor", Role.AUDITOR)


@pytest.fixture(autouse=True)
def run_jobs_in_process(monkeypatch):
    def run_job(function, *arguments, progress, **_):
        return function(*arguments, progress=progress)

    monkeypatch.setattr(polling, "run_in_subprocess", run_job)


def wait_for_job(operation, context, *arguments):
    def get_finished_status():
        status = operation(context, AUDITOR, *arguments)
        return status if status.view or status.failure else None

    return wait_until(get_finished_status)


def send_imitations(context, fractions, **fields):
    """Send logins as `VICTIM` that are each a fraction of the way from `INSIDER`'s typing."""
    seqs = []
    for number, fraction in enumerate(fractions):
        start, end = (np.array(build_typical_body(t, number)["keys"]) for t in (INSIDER, VICTIM))
        keys = (start + fraction * (end - start)).round(1).tolist()
        body = build_typical_body(VICTIM, keys=keys, **{"session": "attack", **fields})
        seqs.append(send_login_body(context, body).seq)
    return seqs


def interpolate_risks(view, positions):
    return RegularGridInterpolator((view.x, view.y), np.transpose(view.risks))(positions)


def test_prepare_risk_map_shows_attacker_closing_in(context):
    seqs = send_imitations(context, [0, 0.3, 0.6, 0.8, 1])

    view = wait_for_job(prepare_risk_map, context, VICTIM.name, seqs).view

    assert [attempt.seq for attempt in view.path] == seqs
    assert view.path_risks[0] > view.flag_above >= view.accept_up_to > view.path_risks[-1]
    assert view.path_risks[0] == pytest.approx(view.path[0].score, abs=1)
    assert interpolate_risks(view, view.path_positions) == pytest.approx(view.path_risks, abs=5)
    assert np.mean(interpolate_risks(view, view.genuine_positions) <= view.accept_up_to) > 0.9
    distances = np.linalg.norm(view.path_positions - np.mean(view.genuine_positions, 0), axis=1)
    assert (np.diff(distances[:4]) < 0).all()


def test_prepare_risk_map_accepts_replayed_attempts(context):
    seqs = send_imitations(context, [0]) + send_imitations(context, [0])
    view = wait_for_job(prepare_risk_map, context, VICTIM.name, seqs).view
    assert interpolate_risks(view, view.path_positions) == pytest.approx(view.path_risks, abs=5)


def test_prepare_risk_map_accepts_empty_path(context):
    view = wait_for_job(prepare_risk_map, context, VICTIM.name, []).view
    assert view.path == [] and np.min(view.risks) < view.accept_up_to


def test_prepare_risk_map_does_not_serve_erased_user_from_cache(context):
    assert wait_for_job(prepare_risk_map, context, VICTIM.name, []).view
    erase_user(context, CLI_ACTOR, VICTIM.name)
    with pytest.raises(NotFoundError, match=VICTIM.name):
        prepare_risk_map(context, AUDITOR, VICTIM.name, [])


def test_draw_sample_path_holds_incident_attempts_on_one_account(context):
    seqs = [
        seq
        for number in range(5)
        for seq in send_imitations(
            context, [0.05 * number], session=f"s{number}", source="10.0.0.9"
        )
    ]
    send_login_body(context, build_typical_body(INSIDER, 5, user=BYSTANDER.name, source="10.0.0.9"))
    send_login_body(context, build_typical_body(VICTIM, session="genuine", source="10.0.0.1"))

    path = draw_sample(context, AUDITOR, attempt_seq=seqs[1]).path

    assert (path.user, path.attempts) == (VICTIM.name, seqs)
    assert "in incident" in path.description


def test_explore_omits_own_password_of_the_fixed_password_length(context):
    site = Site(context, user=VICTIM.name)
    site.enrol_user(VICTIM)
    login = site.send_login(INSIDER)
    assert login.score is not None

    sample = draw_sample(context, AUDITOR, name=VICTIM.name)

    assert {each.kind for each in sample.attempts} == {"enrolment"}
    assert sample.path.attempts == [] and not [part for part in sample.parts if "login" in part]
    for operation in (prepare_risk_map, prepare_drift_trails):
        status = wait_for_job(operation, context, VICTIM.name, [login.seq])
        assert status.failure == MISSING_ATTEMPTS_MESSAGE


def test_prepare_drift_trails_counts_only_genuine_attempts(context):
    send_login_body(context, build_typical_body(VICTIM))
    send_imitations(context, [0])
    seqs = [each.seq for each in draw_sample(context, AUDITOR, name=VICTIM.name).attempts]

    view = wait_for_job(prepare_drift_trails, context, VICTIM.name, seqs).view

    assert sum(frame.enrolment_count for frame in view.frames) == REPETITIONS
    assert [frame.login_count for frame in view.frames] == [0] * 7 + [1]
    assert set(view.reference_users) == {typist.name for typist in ENROLLED[1:]}
    assert len(view.frames[0].positions) == 2 * view.trail_count + len(view.reference_users)
    assert view.bundled[-1] == view.frames[-1].positions[: view.trail_count]


def test_prepare_drift_trails_fails_for_too_few_attempts(context):
    status = wait_for_job(prepare_drift_trails, context, VICTIM.name, [])
    assert "Drift needs 20 enrolment attempts" in status.failure


def test_prepare_projection_ssnp_decision_map_names_user_under_each_attempt(context):
    attempts = draw_sample(context, AUDITOR).attempts[::4]
    request = ProjectionRequest(attempts=[each.seq for each in attempts], method="SSNP")

    view = wait_for_job(prepare_projection, context, request).view

    decision_map, users = view.decision_map, np.array([each.user for each in attempts])
    indices = RegularGridInterpolator(
        (decision_map.x, decision_map.y), np.transpose(decision_map.attempts), method="nearest"
    )(view.positions)
    assert np.mean(users[indices.astype(int)] == users) > 0.9
    assert decision_map.agreement > 0.9
