import shutil

import pytest

from keyatlas.application import open_application
from keyatlas.core import snapshot_read
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service import retention
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.training.service.models import retrain_model, roll_back_model
from keyatlas.features.verification.decision_replayer import SCORE_TOLERANCE, RederivationOutcome
from keyatlas.features.verification.service.profiles import roll_back_profile
from keyatlas.features.verification.service.rederivation import rederive_all, rederive_login
from tests.support.deployment import Deployment
from tests.support.logins import send_login_body
from tests.support.records import (
    edit_database,
    patch_training_in_process,
    send_traffic,
    set_clock_offset,
)
from tests.support.typists import ENROLLED, build_login_body

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def history(copy_trained_deployment):
    """A deployment with logins before and after each kind of change that affects scoring."""
    deployment = copy_trained_deployment()
    with (
        open_application(deployment.data_directory) as context,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch_training_in_process(patch)
        logins = send_traffic(context, rounds=3)
        changes = (
            lambda: review_sessions(context, CLI_ACTOR, [logins[-1].seq], "genuine"),
            lambda: roll_back_profile(context, CLI_ACTOR, ENROLLED[0].name, None),
            lambda: change_settings(context, CLI_ACTOR, {"false_match_rate": 0.1}),
            lambda: retrain_model(context, CLI_ACTOR, seed=1),
            lambda: roll_back_model(context, CLI_ACTOR),
        )
        for step, change in enumerate(changes, start=1):
            change()
            logins += send_traffic(context, first=3 * step, rounds=1)
        without_return = build_login_body(ENROLLED[3], without_return=True)
        logins.append(
            send_login_body(context, {**without_return, "keys": without_return["keys"][:-1]})
        )
        logins.append(send_login_body(context, build_login_body(ENROLLED[0], keys=logins[0].keys)))
    return deployment, logins


@pytest.fixture
def deployment_copy(history, tmp_path):
    return Deployment(shutil.copytree(history[0].path, tmp_path / "home"))


def test_history_fixture_covers_models_thresholds_and_replay(deployment_copy):
    query = """SELECT count(DISTINCT model_id), count(DISTINCT thresholds_version),
        count(replay_of), (SELECT count(DISTINCT action) FROM profile_log) FROM decisions"""
    assert edit_database(deployment_copy.data_directory, query) == [(2, 2, 1, 3)]


def test_rederive_login_matches_each_decision(history):
    deployment, logins = history
    with open_application(deployment.data_directory) as context:
        for login in logins:
            result = rederive_login(context, CLI_ACTOR, login.seq).result
            assert (result.outcome, result.verdict) == (RederivationOutcome.MATCHES, login.verdict)
            assert result.score == pytest.approx(login.score, abs=SCORE_TOLERANCE)


def test_rederive_command_matches_all_decisions(history):
    deployment, logins = history
    assert f"{len(logins)} decisions" in deployment.run("audit", "rederive").stdout


def test_rederive_all_matches_in_server_subprocess(history, deployment_copy, monkeypatch):
    monkeypatch.setattr(snapshot_read, "MAX_IN_PROCESS_ROWS", 0)
    with open_application(deployment_copy.data_directory, serving=True) as context:
        report = rederive_all(context, CLI_ACTOR)
    assert report.is_valid and report.matched == len(history[1])


def test_delete_unused_models_keeps_model_until_its_decisions_expire(deployment_copy, monkeypatch):
    monkeypatch.setattr(retention, "ROLLBACK_MODEL_COUNT", 0)
    with open_application(deployment_copy.data_directory) as context:
        for days, expected_count in ((0, 2), (200, 1)):
            set_clock_offset(monkeypatch, days=days)
            retention.expire_old_records(context, CLI_ACTOR)
            retention.delete_unused_models(context, CLI_ACTOR)
            assert len(list(deployment_copy.data_directory.models.iterdir())) == expected_count


@pytest.mark.parametrize(
    "statements",
    [
        "UPDATE decisions SET score = score - 0.05 WHERE verdict = 'flagged'",
        "UPDATE decisions SET verdict = 'accepted' WHERE verdict = 'flagged'",
        "UPDATE decisions SET verdict = 'accepted', score = NULL WHERE verdict = 'flagged'",
        "UPDATE thresholds SET accept = 100, flag = 100 WHERE version = 1",
        "UPDATE profile_log SET action = 'retract' WHERE action = 'learn'",
    ],
)
def test_rederive_all_detects_tampered_decision_or_input(deployment_copy, statements):
    edit_database(deployment_copy.data_directory, statements)
    report = deployment_copy.call(rederive_all)
    assert not report.is_valid
    assert report.differing
    assert not deployment_copy.call(rederive_login, report.differing[0]).is_valid


def test_rederive_command_reports_missing_model_as_unchecked(deployment_copy):
    [(model_id,)] = edit_database(
        deployment_copy.data_directory, "SELECT id FROM models WHERE number = 2"
    )
    shutil.rmtree(deployment_copy.data_directory.models / model_id)
    assert "Cannot be checked, and never were: 6" in deployment_copy.run_expecting_failure(
        "audit", "rederive"
    )
