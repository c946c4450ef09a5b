"""Feeds through a running server: delivery, commands, routes and metrics."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from keyatlas.features.feeds.maintenance import run_feed_maintenance
from keyatlas.features.feeds.service.feeds import add_feed, list_feeds
from keyatlas.features.feeds.service.metrics import read_metrics
from keyatlas.features.feeds.sinks import http
from keyatlas.features.feeds.sinks.base import SinkKind
from keyatlas.features.verification.service.devices import record_heartbeat
from store.errors import StoreError
from tests.keyatlas.features.feeds.helpers import (
    CLI_ACTOR,
    build_pasted_body,
    create_feed,
    get_event_uids,
    read_json_lines,
    submit_unscored,
)
from tests.support.deployment import wait_until
from tests.support.typists import ENROLLED, build_typical_body


def parse_samples(text):
    families = text_string_to_metric_families(text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("keyatlas_"), *s.labels.values()): s.value for s in samples}


def deduplicate(ids):
    return list(dict.fromkeys(ids))


@pytest.mark.slow
def test_delivery_survives_unreachable_receivers_and_sigkill(
    empty_deployment, create_receiver, tmp_path
):
    healthy, unreachable, hanging = (
        create_receiver().listen(),
        create_receiver(),
        create_receiver().listen().suspend_responses(),
    )
    path, receivers = tmp_path / "events.jsonl", (healthy, unreachable, hanging)
    added = [
        empty_deployment.call(add_feed, SinkKind.WEBHOOK, r.url, ["logins"]) for r in receivers
    ]
    empty_deployment.call(add_feed, SinkKind.FILE, str(path), from_start=True)

    with empty_deployment.serve() as server:
        agent = server.api("agent")
        for _ in range(10):
            assert agent.post("/api/v1/attempts", json=build_pasted_body()).is_success
        wait_until(lambda: hanging.ids and empty_deployment.call(list_feeds)[0].delivered == 10)
        wait_until(lambda: empty_deployment.call(list_feeds)[1].state == "failing")
        assert [feed.backlog for feed in empty_deployment.call(list_feeds)[1:3]] == [10, 10]
        for _ in range(10):
            assert agent.post("/api/v1/attempts", json=build_pasted_body()).is_success
        server.kill()

    unreachable.listen()
    hanging.release()
    with empty_deployment.serve() as server:
        wait_until(lambda: not any(feed.backlog for feed in empty_deployment.call(list_feeds)))
        stream = server.api("auditor").get("/api/v1/events").json()["items"]
        wait_until(lambda: path.read_text().count("audit.head") >= 2)
        wait_until(lambda: all(uid in path.read_text() for uid in get_event_uids(stream)))
    logins = get_event_uids([each for each in stream if each["class_uid"] == 3002])
    assert len(logins) == 20
    for receiver, feed in zip(receivers, added, strict=True):
        assert deduplicate(receiver.ids) == logins
        assert receiver.verify_requests(feed.secret)
    assert healthy.ids.count(logins[0]) == 1
    assert set(get_event_uids(read_json_lines(path))) >= set(get_event_uids(stream))


def test_delivery_to_hanging_receiver_blocks_nothing_else(
    empty_context, create_receiver, monkeypatch
):
    monkeypatch.setattr(http, "TIMEOUT_S", None)
    hanging, healthy = create_receiver().listen().suspend_responses(), create_receiver().listen()
    for receiver in (hanging, healthy):
        create_feed(empty_context, receiver.url)
    submit_unscored(empty_context)
    run_feed_maintenance(empty_context)
    wait_until(lambda: hanging.ids)
    submit_unscored(empty_context, 4)
    run_feed_maintenance(empty_context)
    # Erasure and expiry end with a rewrite, which waits for every open cursor.
    empty_context.database.purge_deleted(empty_context.data_directory.scratch)
    wait_until(lambda: len(healthy.ids) == 5)
    assert len(hanging.ids) == 1


def test_read_metrics_reports_backlog_and_overdue_agent(empty_context, receiver):
    feed = create_feed(empty_context, receiver.url)
    submit_unscored(empty_context, 5)
    record_heartbeat(empty_context, CLI_ACTOR, "desktop", -1)
    metrics = parse_samples(read_metrics(empty_context, CLI_ACTOR).decode())
    assert (metrics["feed_backlog", feed.id], metrics["agents_overdue",]) == (5, 1)


def test_metrics_count_each_attempt_once_and_hold_no_names(server):
    agent, prometheus = server.api("agent"), server.api("wall")
    before = parse_samples(prometheus.get("/api/v1/metrics").text)
    body = build_typical_body(ENROLLED[0], device="her-laptop")
    for each in (body, body, {**body, "id": "replayed"}, build_pasted_body(ENROLLED[1].name)):
        assert agent.post("/api/v1/attempts", json=each).is_success
    response = prometheus.get("/api/v1/metrics")
    after = parse_samples(response.text)
    increase = {key: after[key] - before[key] for key in before}
    assert increase["answer_seconds_count",] == 3
    assert (
        increase["attempts_total", "unscored"] == increase["attempt_reasons_total", "replay"] == 1
    )
    assert increase["cases", "open"] >= 1
    assert increase["model_age_seconds",] > 0
    assert (
        after["database_failing",] == after["login_queue_depth",] == after["agents_overdue",] == 0
    )
    assert ENROLLED[0].name not in response.text
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")


def test_metrics_route_requires_token(server):
    assert server.client().get("/api/v1/metrics").status_code == 401


@pytest.mark.parametrize(("role", "route"), [("agent", "metrics"), ("wall", "events")])
def test_feed_route_rejects_role(server, role, route):
    assert server.api(role).get(f"/api/v1/{route}").status_code == 403


def test_read_metrics_reports_database_failure(empty_context, monkeypatch):
    def fail():
        raise StoreError("The disk is gone")

    monkeypatch.setattr(empty_context.database, "read", fail)
    empty_context.database.is_failing = True
    assert parse_samples(read_metrics(empty_context, CLI_ACTOR).decode())["database_failing",] == 1


def test_event_routes_and_command_return_same_events(server):
    auditor = server.api("auditor")
    cursor = auditor.get("/api/v1/events?cursor=now").json()["next"]
    server.api("agent").post("/api/v1/attempts", json=build_pasted_body(source="a\u2028b"))
    query = {"cursor": cursor, "topic": "logins"}
    page = auditor.get("/api/v1/events", params=query).json()
    lines = auditor.get("/api/v1/events.jsonl", params=query)
    printed = server.deployment.run("feed", "events", "--cursor", cursor, "--topic", "logins")
    assert [json.loads(lines.text)] == [json.loads(printed.stdout)] == page["items"]
    assert page["next"] == lines.headers["next-cursor"] == printed.stderr.split()[-1]
    assert page["items"][0]["unmapped"]["url"].startswith(f"{server.url}/review?attempt=")


def test_events_route_rejects_malformed_cursor(server):
    assert server.api("auditor").get("/api/v1/events?cursor=x").status_code == 422


def test_feed_lifecycle_works_across_commands_and_routes(server, create_receiver):
    receiver, deployment, admin = create_receiver(), server.deployment, server.api("admin")
    secret = deployment.run("feed", "add", receiver.url).stdout.strip()
    [feed] = admin.get("/api/v1/feeds").json()
    assert (feed["to"], feed["topics"]) == (receiver.origin, ["alerts", "heads", "changes"])
    assert secret not in json.dumps(feed)
    assert "could not be reached" in deployment.run_expecting_failure("feed", "test", feed["id"])
    receiver.listen()
    assert admin.post(f"/api/v1/feeds/{feed['id']}/test").status_code == 204
    assert "feed.test" in [each["type"] for each in receiver.verify_requests(secret)]
    assert feed["id"] in deployment.run("feed", "list").stdout
    metrics = parse_samples(admin.get("/api/v1/metrics").text)
    assert metrics["feed_failures_total", feed["id"]] >= 1
    wait_until(lambda: deployment.call(list_feeds)[0].state == "working")
    deployment.run("feed", "edit", feed["id"], "--label", "Production")
    assert admin.get("/api/v1/feeds").json()[0]["label"] == "Production"

    duplicate = {"kind": "webhook", "address": receiver.url}
    assert server.api("analyst").post("/api/v1/feeds", json=duplicate).status_code == 403
    assert admin.post("/api/v1/feeds", json=duplicate).status_code == 409
    assert admin.delete(f"/api/v1/feeds/{feed['id']}").status_code == 204
    assert admin.get("/api/v1/feeds").json() == []
