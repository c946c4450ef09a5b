"""Each failure is reported, damages nothing stored, and never causes a false accept."""

import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import duckdb
import psutil
import pytest

from keyatlas.core.errors import UnavailableError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.verification.login_queue import MAX_BATCH_SIZE, MAX_QUEUE_LENGTH
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.logins import submit_login
from keyatlas.features.verification.service.rederivation import rederive_all
from store.engines.duckdb import DuckDbDatabase
from store.errors import StoreError
from tests.support.deployment import wait_until
from tests.support.logins import send_login_body
from tests.support.records import set_clock_offset
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

ATTEMPTS = "/api/v1/attempts"
GENUINE_USER = ENROLLED[0]


def limit_file_size(pid, max_bytes):
    """Writes past this size fail as on a full disk."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))


@pytest.mark.slow
def test_server_returns_503_on_full_disk_then_recovers(trained_deployment):
    with trained_deployment.serve() as server:
        api, rejected_body = server.api(), build_typical_body(GENUINE_USER, 1)
        for number in range(10):
            assert api.post(ATTEMPTS, json=build_login_body(ENROLLED[1], number)).is_success
        limit_file_size(server.process.pid, 4096)
        response = api.post(ATTEMPTS, json=rejected_body)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert "disk" in response.json()["detail"]
        assert api.get("/api/v1/health").status_code == 503
        assert "too large" in trained_deployment.run_expecting_failure(
            "token", "create", "--role", "agent"
        )

        limit_file_size(server.process.pid, resource.RLIM_INFINITY)
        wait_until(lambda: api.get("/api/v1/health").is_success)
        assert api.post(ATTEMPTS, json=rejected_body).json()["verdict"] == "accepted"
        assert len(api.get(ATTEMPTS).json()["items"]) == 11
        trained_deployment.run("audit", "verify")


def test_database_reopens_after_checkpoint_on_full_disk(tmp_path):
    database = DuckDbDatabase(tmp_path / "keyatlas.duckdb")
    with database.write() as cursor:
        cursor.execute("INSERT INTO counters VALUES ('kept', 1)")
    limit_file_size(0, 1)
    try:
        with pytest.raises(StoreError, match="FATAL"), database.write() as cursor:
            cursor.execute("COMMIT; CHECKPOINT")
    finally:
        limit_file_size(0, resource.RLIM_INFINITY)
    assert database.is_failing
    database.check_writable()
    with database.read() as cursor:
        assert ("kept", 1) in cursor.execute("SELECT * FROM counters").fetchall()
    assert not database.is_failing
    database.close()


@pytest.mark.slow
def test_damaged_model_leaves_logins_unscored_until_retraining(trained_deployment, tmp_path):
    largest = max(
        trained_deployment.data_directory.models.rglob("*.safetensors"),
        key=lambda path: path.stat().st_size,
    )
    weights = bytearray(largest.read_bytes())
    weights[-100] ^= 1
    largest.write_bytes(weights)
    with trained_deployment.serve() as server:
        api = server.api()
        response = api.post(ATTEMPTS, json=build_typical_body(GENUINE_USER)).json()
        assert (response["verdict"], response["reasons"]) == ("unscored", ["model_damaged"])
        assert "damaged" in server.output
        trained_deployment.run("train")
        assert (
            api.post(ATTEMPTS, json=build_typical_body(GENUINE_USER, 1)).json()["verdict"]
            == "accepted"
        )


@pytest.mark.slow
def test_train_reports_worker_crash_and_keeps_model(trained_deployment):
    with trained_deployment.serve() as server:
        command = subprocess.Popen(
            trained_deployment.build_command("train"), stderr=subprocess.PIPE, text=True
        )
        [trainer] = wait_until(psutil.Process(server.process.pid).children)
        trainer.kill()
        assert "ended early" in command.communicate()[1]
        assert command.returncode == 1
        response = server.api().post(ATTEMPTS, json=build_typical_body(GENUINE_USER)).json()
        assert response["verdict"] == "accepted"
    assert len(list(trained_deployment.data_directory.models.iterdir())) == 1


@pytest.mark.slow
def test_command_rejects_newer_database_unchanged(trained_deployment):
    with duckdb.connect(trained_deployment.data_directory.database) as connection:
        connection.execute("INSERT INTO format VALUES (999)")
    before = trained_deployment.data_directory.database.read_bytes()
    assert "newer keyatlas" in trained_deployment.run_expecting_failure(
        "token", "create", "--role", "agent"
    )
    assert trained_deployment.data_directory.database.read_bytes() == before


@pytest.mark.slow
def test_command_rejects_invalid_database_file_unchanged(trained_deployment):
    trained_deployment.data_directory.database.write_bytes(b"not a database" * 1000)
    assert "could not be opened" in trained_deployment.run_expecting_failure("audit", "verify")
    assert trained_deployment.data_directory.database.read_bytes() == b"not a database" * 1000


@pytest.mark.parametrize("days", [400, -400])
def test_clock_jump_keeps_recent_failures(context, monkeypatch, caplog, days):
    for number in range(5):
        send_login_body(
            context,
            build_typical_body(IMPOSTORS[0], number, user=GENUINE_USER.name, session=str(number)),
        )
    set_clock_offset(monkeypatch, days=days)
    login = send_login_body(context, build_typical_body(GENUINE_USER, session="lucky"))
    assert login.score < 50
    assert login.verdict != "accepted"
    assert "clock_jumped" in login.reasons
    assert "clock jumped" in caplog.text
    assert rederive_all(context, CLI_ACTOR).matched == 6


def test_full_login_queue_rejects_new_and_answers_queued(context):
    submissions = [
        LoginSubmission(id=str(number), user="nobody", problem="missing")
        for number in range(MAX_QUEUE_LENGTH + MAX_BATCH_SIZE + 1)
    ]
    futures = []
    with context.database.write_lock, pytest.raises(UnavailableError, match="Too many"):
        futures.extend(submit_login(context, CLI_ACTOR, each) for each in submissions)
    assert len(futures) >= MAX_QUEUE_LENGTH
    assert {response.result().verdict for response in futures} == {"unscored"}


@pytest.mark.slow
def test_rate_limit_applies_per_token(trained_deployment):
    trained_deployment.call(change_settings, {"requests_per_second": 10})
    with trained_deployment.serve() as server, ThreadPoolExecutor(8) as pool:
        limited, other = server.api("agent"), server.api("agent")

        def send_until_limited():
            responses = pool.map(limited.get, ["/api/v1/password"] * 40)
            return [response for response in responses if response.status_code == 429]

        assert wait_until(send_until_limited)[0].headers["Retry-After"] == "1"
        assert other.get("/api/v1/password").is_success
