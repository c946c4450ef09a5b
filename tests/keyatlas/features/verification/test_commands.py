import csv
import shutil
import stat
import subprocess
import sys

import pytest

from capture.simulation import simulate_typists
from tests.support.deployment import Deployment
from tests.support.typists import ENROLLED, IMPOSTORS, REPETITIONS, build_login_body, write_attempts

pytestmark = pytest.mark.slow


def run_score(deployment, file, *options):
    output_path = file.with_name("scores.csv")
    deployment.run("score", file, "--out", output_path, *options)
    return list(csv.DictReader(output_path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def probe_file(tmp_path):
    return write_attempts(tmp_path / "later.csv", ENROLLED[:2], REPETITIONS, 20)


def test_import_is_idempotent(empty_deployment, probe_file):
    assert "Added 40 attempts" in empty_deployment.run("import", probe_file).stdout
    assert "Added 0 attempts" in empty_deployment.run("import", probe_file).stdout


def test_import_creates_private_data_directory(empty_deployment, probe_file):
    empty_deployment.run("import", probe_file)
    for path in (empty_deployment.path, *empty_deployment.path.rglob("*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


@pytest.mark.parametrize("command", ["import", "score"])
def test_command_rejects_file_with_other_key_count(trained_deployment, tmp_path, command):
    path = write_attempts(tmp_path / "other.csv", simulate_typists(1, key_count=8), count=20)
    options = ["--out", tmp_path / "out.csv"] if command == "score" else []
    assert "8 keys" in trained_deployment.run_expecting_failure(command, path, *options)


def test_score_rejects_keys_of_another_password(trained_deployment, tmp_path):
    rows = [
        f"one,{key},{200 * index},{200 * index + 90}" for index, key in enumerate("watermelons")
    ]
    (tmp_path / "other.csv").write_text("\n".join(["user,key,press,release", *rows]))
    message = trained_deployment.run_expecting_failure(
        "score", tmp_path / "other.csv", "--out", tmp_path / "out.csv"
    )
    assert "do not spell the fixed password" in message


def test_train_without_attempts_suggests_import(empty_deployment):
    assert "keyatlas import" in empty_deployment.run_expecting_failure("train")


def test_score_without_enrolment_suggests_import(empty_deployment, probe_file, tmp_path):
    message = empty_deployment.run_expecting_failure(
        "score", probe_file, "--out", tmp_path / "out.csv"
    )
    assert "keyatlas import" in message


def test_import_names_missing_file(empty_deployment, tmp_path):
    assert "nowhere.csv" in empty_deployment.run_expecting_failure(
        "import", tmp_path / "nowhere.csv"
    )


def test_score_writes_rows_in_file_order_and_stores_nothing(trained_deployment, tmp_path):
    typists, names = [ENROLLED[0], IMPOSTORS[0], ENROLLED[1]], [ENROLLED[0].name] * 2 + ["=nobody"]
    file = write_attempts(tmp_path / "rows.csv", typists, REPETITIONS, 20, names)
    with file.open("a") as rows:
        rows.write(f"{ENROLLED[0].name},1,{','.join(['100,50'] * 11)}\n")
    head = trained_deployment.run("audit", "head").stdout

    rows = run_score(trained_deployment, file)

    assert list(rows[0]) == ["user", "score", "verdict", "x", "y"]
    verdicts = [row["verdict"] for row in rows]
    assert verdicts[:20].count("accepted") > 10 and verdicts[20:40].count("flagged") > 15
    assert verdicts[40:] == ["unscored"] * 21
    assert rows[40]["user"] == "'=nobody"
    assert trained_deployment.run("audit", "head").stdout == head


def test_score_handles_new_user_without_moving_others(trained_deployment, probe_file, tmp_path):
    before = run_score(trained_deployment, probe_file)
    trained_deployment.run("import", write_attempts(tmp_path / "new.csv", IMPOSTORS[:1]))
    moved = Deployment(shutil.move(trained_deployment.path, tmp_path / "moved"))
    assert [(row["x"], row["y"]) for row in run_score(moved, probe_file)] == [
        (row["x"], row["y"]) for row in before
    ]
    genuine_rows = run_score(
        moved, write_attempts(tmp_path / "own.csv", IMPOSTORS[:1], REPETITIONS, 20)
    )
    assert sum(row["verdict"] == "accepted" for row in genuine_rows) > 10


def test_commands_work_while_server_runs_and_after_kill(trained_deployment, tmp_path):
    newcomer = write_attempts(tmp_path / "new.csv", IMPOSTORS[:1])
    with trained_deployment.serve() as server:
        token = trained_deployment.run("token", "create", "--role", "analyst").stdout.strip()
        api = server.client(headers={"Authorization": f"Bearer {token}"})
        api.post("/api/v1/attempts", json=build_login_body(ENROLLED[0]))
        trained_deployment.run("import", newcomer)
        assert "7 people" in trained_deployment.run("train").stdout
        for typist in (ENROLLED[0], IMPOSTORS[0]):
            assert (
                api.post("/api/v1/attempts", json=build_login_body(typist, 1)).json()["score"] > 0
            )
        assert "already running" in trained_deployment.run_expecting_failure(
            "serve", "--port", server.port + 1
        )
        assert "--port" in Deployment(tmp_path / "other").run_expecting_failure(
            "serve", "--port", server.port
        )
        server.kill()
    assert "Added 0 attempts" in trained_deployment.run("import", newcomer).stdout
    trained_deployment.run("audit", "rederive")


def test_cli_main_imports_no_large_library():
    script = "import sys, keyatlas.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "streamlit", "numpy", "pandas", "duckdb", "fastapi"} & set(modules)
