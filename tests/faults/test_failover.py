"""Two server processes on PostgreSQL, with one killed or with the database restarted."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.tokens import list_tokens, revoke_token
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.support.deployment import Deployment, wait_until
from tests.support.failover import SCHEDULER_MESSAGE, ServerPair, run_proxy
from tests.support.postgres import execute_sql
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

# The figures in docs/deployment.md are from 20. Each kill costs a server start.
KILL_COUNT = int(os.environ.get("KEYATLAS_KILL_COUNT", "5"))
CLIENT_COUNT = 4
SEND_INTERVAL_S = 0.25
MAX_PROPAGATION_S = 1.0

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pair(postgres_cluster, copy_trained_deployment, tmp_path_factory):
    """The second server starts with an empty data directory."""
    first, second = copy_trained_deployment(), Deployment(tmp_path_factory.mktemp("second"))
    postgres_cluster.attach_database(first.data_directory)
    with closing(ServerPair([first, second], first.data_directory.read_database_url())) as pair:
        for server in pair.servers:
            server.wait_until_healthy()
        yield pair


@pytest.fixture(scope="module")
def authorization(pair):
    header = {"Authorization": f"Bearer {pair.servers[0].deployment.create_token('admin')}"}
    time.sleep(MAX_PROPAGATION_S)
    return header


@pytest.fixture(scope="module")
def proxy(pair, tmp_path_factory):
    with run_proxy(tmp_path_factory.mktemp("nginx"), pair.ports) as client:
        yield client


def query_scalar(pair, query):
    [(value,)] = execute_sql(pair.database_url, query)
    return value


def post_login(server, authorization, body):
    return server.client(headers=authorization).post("/api/v1/attempts", json=body)


def test_dockerfile_health_check_passes_on_running_server(pair):
    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    [command] = re.findall(r'CMD (\["python".*\])', dockerfile)
    _, *arguments = json.loads(command.replace("8501", str(pair.ports[0])))
    assert subprocess.run([sys.executable, *arguments]).returncode == 0


def test_sign_in_holds_on_both_servers(pair):
    cookies = pair.servers[0].cookies()
    time.sleep(MAX_PROPAGATION_S)
    assert pair.servers[1].client(cookies=cookies).get("/api/v1/attempts").status_code == 200


def test_revocation_holds_on_other_server_after_one_second(pair):
    first, second = pair.servers
    client = second.api("auditor")
    assert client.get("/api/v1/attempts").status_code == 200
    [token] = [each for each in first.deployment.call(list_tokens) if each.role == "auditor"]
    first.deployment.call(revoke_token, token.id)
    time.sleep(MAX_PROPAGATION_S)
    assert client.get("/api/v1/attempts").status_code == 401


def test_replay_sent_to_other_server_is_flagged(pair, authorization):
    original, replay = (
        post_login(server, authorization, build_typical_body(ENROLLED[4])).json()
        for server in pair.servers
    )
    assert "replay" not in original["reasons"]
    assert (replay["verdict"], "replay" in replay["reasons"]) == ("flagged", True)


def test_database_restart_gives_503_then_recovers(pair, authorization, postgres_cluster):
    body = build_typical_body(ENROLLED[4], 1)
    clients = [server.client(headers=authorization) for server in pair.servers]
    postgres_cluster.stop()
    try:
        responses = [client.post("/api/v1/attempts", json=body) for client in clients]
        time.sleep(MAX_PROPAGATION_S)
        responses += [client.post("/api/v1/attempts", json=body) for client in clients]
        responses += [client.get("/api/v1/health") for client in clients]
    finally:
        postgres_cluster.start()
    assert [response.status_code for response in responses] == [503] * 6

    for server in pair.servers:
        server.wait_until_healthy()
    first, retry = (client.post("/api/v1/attempts", json=body).json() for client in clients)
    assert first == retry
    assert "replay" not in first["reasons"]


def test_random_kills_under_load_lose_no_login(pair, proxy, authorization):
    rng, stopping, numbers = random.Random(0), threading.Event(), count(10)

    def send_logins(user):
        results = []
        while not stopping.wait(SEND_INTERVAL_S * random.Random(len(results)).uniform(0.5, 1.5)):
            number = next(numbers)
            typist = user if number % 10 else IMPOSTORS[0]
            body = build_login_body(typist, number, user=user.name)
            started_at_s = time.monotonic()
            response = proxy.post("/api/v1/attempts", json=body, headers=authorization)
            results.append((body["id"], response, time.monotonic() - started_at_s))
        return results

    def kill_server(index):
        """Return the time until the survivor's scheduler has followed a later login."""
        pair.servers[index].kill()
        killed_at_s = time.monotonic()
        wait_until(lambda: SCHEDULER_MESSAGE in pair.servers[1 - index].output)
        seq = query_scalar(pair, "SELECT max(seq) FROM decisions")
        wait_until(lambda: query_scalar(pair, "SELECT followed_seq FROM case_progress") > seq)
        return time.monotonic() - killed_at_s

    move_times_s = []
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        senders = [pool.submit(send_logins, user) for user in ENROLLED[:CLIENT_COUNT]]
        try:
            for _ in range(KILL_COUNT):
                time.sleep(rng.uniform(0.2, 0.6))
                move_times_s.append(kill_server(index := rng.randrange(2)))
                pair.restart_server(index)
        finally:
            stopping.set()
    results = [result for sender in senders for result in sender.result()]
    longest_pause_s = max(latency_s for _, _, latency_s in results)
    print(
        f"{KILL_COUNT} kills, {len(results)} logins. Slowest login: {longest_pause_s:.2f} s. "
        f"Slowest move of the scheduler: {max(move_times_s):.2f} s."
    )

    assert {response.status_code for _, response, _ in results} == {200}
    query = "SELECT id, verdict FROM attempts JOIN decisions USING (seq)"
    acknowledged = {login_id: response.json()["verdict"] for login_id, response, _ in results}
    stored = [row for row in execute_sql(pair.database_url, query) if row[0] in acknowledged]
    assert sorted(stored) == sorted(acknowledged.items())
    deployment = pair.servers[0].deployment
    assert deployment.call(verify_trail).problems == ()
    report = deployment.call(rederive_all)
    assert report.is_valid
    assert report.matched >= len(results) > KILL_COUNT


# Last, because the scheduler then retrains.
def test_erasure_holds_on_other_server_after_one_second(pair, authorization):
    first, second = pair.servers
    client, user = second.client(headers=authorization), ENROLLED[5]
    assert client.get(f"/api/v1/people/{user.name}").status_code == 200
    first.deployment.call(erase_user, user.name)
    time.sleep(MAX_PROPAGATION_S)
    assert client.get(f"/api/v1/people/{user.name}").status_code == 404
