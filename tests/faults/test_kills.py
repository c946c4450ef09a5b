"""After SIGKILL, all that was acknowledged is stored once, and the data directory is intact."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import psutil
import pytest

from capture.simulation import simulate_typists
from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.enrolment.service import importing
from keyatlas.features.training.service.models import load_enrolment
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.features.verification.service.rederivation import rederive_all
from store.audit.verification import verify_chain
from store.engines.duckdb import DuckDbDatabase
from tests.faults.forked import run_then_kill, wait_until_healthy
from tests.support.deployment import reserve_port, wait_until
from tests.support.logins import send_login_body
from tests.support.typists import (
    ENROLLED,
    REPETITIONS,
    build_login_body,
    build_typical_body,
    write_attempts,
)

pytestmark = pytest.mark.slow

KILLS_UNDER_LOAD = 50
CLIENTS = 4


def assert_intact(deployment, repetition=0):
    with open_application(deployment.data_directory) as context:
        with context.database.read() as cursor:
            assert verify_chain(cursor).problems == ()
        assert (
            send_login_body(context, build_typical_body(ENROLLED[1], repetition)).score is not None
        )


def test_server_killed_under_load_loses_no_acknowledged_attempt(trained_deployment):
    port, rng, numbers = reserve_port(), random.Random(0), count()
    headers = {"Authorization": f"Bearer {trained_deployment.create_token('analyst')}"}
    answers, unanswered = {}, []

    def post(body):
        answer = client.post("/api/v1/attempts", json=body)
        assert answer.status_code == 200
        answers[body["id"]] = answer.json()

    def post_until_disconnected():
        for number in numbers:
            body = build_login_body(ENROLLED[number % len(ENROLLED)], 10 + number // len(ENROLLED))
            try:
                post(body)
            except httpx.TransportError:
                return unanswered.append(body)
        return None

    url = f"http://127.0.0.1:{port}"
    with (
        httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        for kills in range(KILLS_UNDER_LOAD + 1):
            senders = []
            with run_then_kill(trained_deployment, "serve", "--port", port) as server:
                wait_until_healthy(client, server)
                # As a client should, with the same id: it may or may not have been stored.
                while unanswered:
                    post(unanswered.pop())
                if kills < KILLS_UNDER_LOAD:
                    senders = [pool.submit(post_until_disconnected) for _ in range(CLIENTS)]
                    time.sleep(rng.uniform(0.01, 0.15))
            for sender in senders:
                sender.result()

    with open_application(trained_deployment.data_directory) as context:
        stored = list_logins(context, CLI_ACTOR, limit=10**6).items
        assert rederive_all(context, CLI_ACTOR).matched == len(stored)
    assert len(stored) == len(answers) >= KILLS_UNDER_LOAD * CLIENTS
    for login in stored:
        assert (login.verdict, login.score) == (
            answers[login.id]["verdict"],
            answers[login.id]["score"],
        )
    assert_intact(trained_deployment)


@pytest.mark.parametrize("killed_step", [1, 7])
def test_import_killed_inside_transaction_is_completed_by_repeat(
    trained_deployment, tmp_path, killed_step
):
    new_users = simulate_typists(30)[20:]
    file = write_attempts(tmp_path / "more.csv", new_users)

    def count_complete_users():
        with open_application(trained_deployment.data_directory) as context:
            return len(load_enrolment(context).person) / REPETITIONS

    kill_point = (importing._add_attempts, killed_step)
    with run_then_kill(trained_deployment, "import", file, kill_after_call=kill_point) as command:
        command.wait()

    assert command.poll() == -signal.SIGKILL
    assert_intact(trained_deployment)
    assert count_complete_users() == len(ENROLLED) + killed_step - 1
    trained_deployment.run("import", file)
    assert count_complete_users() == len(ENROLLED) + len(new_users)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stage", ["worker started", "model directory created"])
def test_train_killed_leaves_intact_model_and_no_worker(trained_deployment, stage):
    with run_then_kill(trained_deployment, "train") as command:
        [trainer] = wait_until(psutil.Process(command.pid).children)
        if stage == "model directory created":
            wait_until(lambda: len(list(trained_deployment.data_directory.models.iterdir())) > 1)
    wait_until(lambda: has_ended(trainer))
    assert_intact(trained_deployment)
    with open_application(trained_deployment.data_directory) as context:
        known = {version.id for version in context.config.tables.models}
    assert {path.name for path in trained_deployment.data_directory.models.iterdir()} == known


def are_erasures_finished(context, actor):
    return all(erasure.finished_at for erasure in context.config.tables.erasures)


def test_erasure_killed_is_finished_by_next_server(trained_deployment):
    name = ENROLLED[0].name
    with run_then_kill(trained_deployment, "user", "erase", name, "--yes") as command:
        wait_until(psutil.Process(command.pid).children)
    assert_intact(trained_deployment)

    with run_then_kill(trained_deployment, "serve", "--port", reserve_port()):
        wait_until(
            lambda: (
                trained_deployment.data_directory.rpc_file.exists()
                and trained_deployment.call(are_erasures_finished)
            )
        )
    files = [path for path in trained_deployment.path.rglob("*") if path.is_file()]
    assert not any(name.encode() in path.read_bytes() for path in files)
    assert_intact(trained_deployment, 1)


SLOW_MIGRATION = """
    ALTER TABLE attempts ADD COLUMN half_done INTEGER;
    COPY (SELECT 1) TO '{marker}';
    SELECT count(*) FROM range(1000000000000) WHERE range % 7 = 3;
"""
MIGRATE = """
import sys, duckdb
from pathlib import Path
from store.migrate import MIGRATIONS, migrate
migrate(duckdb.connect(sys.argv[1]), [*MIGRATIONS, Path(sys.argv[2])])
"""


def test_migration_killed_leaves_old_format_intact(trained_deployment, tmp_path):
    script, marker = tmp_path / "slow.sql", tmp_path / "under-way.csv"
    script.write_text(SLOW_MIGRATION.format(marker=marker))
    with subprocess.Popen(
        [sys.executable, "-c", MIGRATE, trained_deployment.data_directory.database, script]
    ) as process:
        try:
            wait_until(marker.exists)
        finally:
            process.kill()
    database = DuckDbDatabase(trained_deployment.data_directory.database)
    with database.read() as cursor:
        assert "half_done" not in cursor.connection.table("attempts").columns
    database.close()
    assert_intact(trained_deployment)
