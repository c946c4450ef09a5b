import re
from collections import Counter

import numpy as np
import pytest

from capture.simulation import simulate_typists
from keyatlas.application import open_application
from keyatlas.cli.demo.dataset import build_simulated_dataset
from keyatlas.cli.demo.provisioning import provision_demo
from keyatlas.core.demo_marker import get_marker_path
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.features.visualisation.service.live import read_summary
from model.progress import ignore_progress
from tests.conftest import QUICK_TRAINING
from tests.support.deployment import Deployment, wait_until
from tests.support.typists import write_attempts

TYPISTS = simulate_typists(4)
ROW_COUNT = 50


@pytest.mark.slow
def test_demo_resumes_after_kill_and_sends_each_row_once(empty_deployment, tmp_path):
    data = write_attempts(tmp_path / "rows.csv", TYPISTS, count=ROW_COUNT)
    empty_deployment.call(change_settings, QUICK_TRAINING)
    with empty_deployment.serve("--data", data, "--rate", 10, command="demo") as first:
        wait_until(lambda: len(empty_deployment.call(list_logins).items) >= 5)
        first.kill()
    assert "run out" not in first.output

    with empty_deployment.serve("--data", data, "--rate", 1000, command="demo") as second:
        wait_until(lambda: "The rows have run out" in second.output)
        link = re.search(r"http\S+code=\S+", second.output)[0]
        signed_in = second.client()
        assert signed_in.get(link).headers["location"] == "/"
        summary = signed_in.get("/api/v1/live/summary").json()
        logins = signed_in.get("/api/v1/attempts?limit=1000").json()["items"]
        assert second.client().get(link).status_code == 401

    assert "Enrolled" not in second.output
    remaining = [each.generate_attempts(ROW_COUNT // 2, ROW_COUNT // 2) for each in TYPISTS[:3]]
    expected = np.concatenate([*remaining, TYPISTS[3].generate_attempts(0, ROW_COUNT)])
    assert sorted(each["keys"] for each in logins) == sorted(expected.tolist())
    assert (summary["demo"]["rows_left"], summary["demo"]["simulated"]) == (0, False)
    assert summary["agents_by_state"] == {"stopped": 1}
    verdict_counts = sum(map(Counter, summary["demo"]["verdicts"].values()), Counter())
    assert verdict_counts == Counter(each["verdict"] for each in logins)
    assert "demo of other data" in empty_deployment.run_expecting_failure(
        "demo", "--port", second.port
    )


@pytest.mark.slow
def test_simulated_demo_scores_both_modes_in_separate_data_directory(tmp_path):
    class DefaultPathDeployment(Deployment):
        def build_command(self, *arguments):
            return [super().build_command()[0], *map(str, arguments)]

    def list_scored_modes():
        return {each.own_password for each in demo.call(list_logins).items if each.score}

    demo = DefaultPathDeployment(tmp_path / "real-demo")
    demo.call(change_settings, QUICK_TRAINING)
    with demo.serve("--rate", 200, command="demo", env={"KEYATLAS_HOME": str(tmp_path / "real")}):
        wait_until(lambda: list_scored_modes() == {False, True})

    assert demo.call(read_summary).demo.simulated
    assert not (tmp_path / "real").exists()


def test_provision_demo_refuses_real_data(context):
    names_before = dict(context.config.names)

    with pytest.raises(ConflictError, match="not a demo's"):
        provision_demo(context, build_simulated_dataset(), print, ignore_progress)
    assert context.config.names == names_before
    assert not get_marker_path(context.data_directory).exists()


@pytest.mark.slow
def test_provision_demo_does_not_enrol_erased_user_again(empty_deployment, monkeypatch):
    monkeypatch.setattr("keyatlas.cli.demo.provisioning.retrain_model", lambda *_, **__: None)
    with open_application(empty_deployment.data_directory) as context:
        provision_demo(context, build_simulated_dataset(), print, ignore_progress)
        erase_user(context, CLI_ACTOR, "sim-03")

    with open_application(empty_deployment.data_directory) as context:
        provision_demo(context, build_simulated_dataset(), print, ignore_progress)
        assert context.config.find_user("sim-02")
        assert not context.config.find_user("sim-03")
    assert "sim-" not in get_marker_path(empty_deployment.data_directory).read_text()


@pytest.mark.slow
def test_demo_refuses_both_data_and_cmu(empty_deployment):
    assert "not both" in empty_deployment.run_expecting_failure(
        "demo", "--cmu", "--data", "rows.csv"
    )
