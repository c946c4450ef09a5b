"""Each benchmark runs to its end at the smallest useful size. No measured value is checked."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.decomposition import PCA

from benchmarks import (
    calibration,
    data_directory,
    enrolment_guard,
    interfaces,
    map_speed,
    replay_detection,
    suggestions,
)
from capture.simulation import simulate_typists
from keyatlas.features.verification.service.logins import list_logins
from tests.support.deployment import TIMEOUT_S, Deployment
from tests.support.typists import write_attempts
lazy from benchmarks import against_stock, agent_timing
lazy from benchmarks.stock import pipeline

pytestmark = pytest.mark.slow

MIN_EFFORT = 0.01
USER_COUNT = 3
PROJECT_ROOT = Path(__file__).parents[2]


def write_simulated_file(directory, user_count, attempt_count):
    typists = simulate_typists(user_count)
    return write_attempts(directory / "attempts.csv", typists, count=attempt_count)


def run_benchmark_process(name, *arguments):
    """Return the output of a benchmark that needs its own Playwright instance."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    result = subprocess.run(
        command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("benchmark") / "data"
    data_directory.main(path, people=USER_COUNT, attempts=400, effort=MIN_EFFORT)
    return path


def test_data_directory_stores_logins(data_path):
    assert len(Deployment(data_path).call(list_logins, limit=1000).items) == 241


def test_interfaces_times_api_calls(data_path, capsys):
    interfaces.main(data_path, data_path, only="api", people=USER_COUNT, runs=1)
    assert "| POST /attempts |" in capsys.readouterr().out


@pytest.mark.usefixtures("browser")
def test_under_load_reports_latency(data_path):
    options = ["--seconds=0.5", "--training-seconds=2", "--per-second=10", "--render-samples=1"]
    output = run_benchmark_process("under_load", "latency", data_path, *options)
    assert "| While retraining" in output


@pytest.mark.usefixtures("browser")
def test_under_load_reports_memory(data_path):
    options = ["--minutes=0.01", "--per-second=10"]
    assert "| Minute 1 |" in run_benchmark_process("under_load", "soak", data_path, *options)


def test_against_stock_reports_comparisons(monkeypatch, capsys):
    # PCA replaces the stock maps, as compiling UMAP alone takes longer than this whole file.
    monkeypatch.setattr(pipeline, "MAP_FITTERS", {"pca": PCA(2).fit})
    against_stock.main(people=2, stock_steps=1, many=100, seconds=0.3, effort=MIN_EFFORT)
    assert capsys.readouterr().out.count(" times |") == 4


def test_agent_timing_reports_interval_errors(capsys):
    agent_timing.main(attempts=1, spinners=0, starts=1)
    assert "within 5 ms" in capsys.readouterr().out


@pytest.mark.parametrize(("experiment", "row_count"), [("rates", 5), ("teams", 3), ("keyboard", 3)])
def test_calibration_prints_table(tmp_path, monkeypatch, capsys, experiment, row_count):
    monkeypatch.setattr(calibration, "TRIAL_COUNT_BY_POPULATION", {2: 1})
    file = write_simulated_file(tmp_path, 4, 50)
    calibration.main(experiment, file, effort=MIN_EFFORT, trials=1)
    assert len(capsys.readouterr().out.splitlines()) == row_count


def test_enrolment_guard_reports_takeovers(tmp_path, capsys):
    file = write_simulated_file(tmp_path, 2, 35)
    enrolment_guard.main(file, enrolled=25, trained_users=2, effort=MIN_EFFORT)
    assert "Takeovers without the guard" in capsys.readouterr().out


def test_map_speed_reports_times(capsys):
    map_speed.main([2], bulk=100, effort=MIN_EFFORT)
    assert "2 people: fitting" in capsys.readouterr().out


def test_replay_detection_reports_each_disguise(tmp_path, capsys):
    replay_detection.main([str(write_simulated_file(tmp_path, 2, 25))])
    assert capsys.readouterr().out.count(" probes ") == 1 + len(replay_detection.DISGUISES)


def test_suggestions_reports_open_sessions(tmp_path, capsys):
    file = write_simulated_file(tmp_path, 4, 300)
    suggestions.main(file, people=3, logins=150, reviewed=4, effort=MIN_EFFORT)
    assert "open sessions" in capsys.readouterr().out
