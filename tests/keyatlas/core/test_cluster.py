"""Two applications on one PostgreSQL database. Neither polls, so each refresh is a lock's."""

from contextlib import closing

import pytest

from keyatlas.application import Application
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import RateLimitError
from keyatlas.core.ledger import read_ledger
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.audit.uptime import record_uptime
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service.erasure import erase_user, finish_erasures
from keyatlas.features.privacy.service.receipts import list_erasure_receipts
from keyatlas.features.verification.service.rederivation import rederive_all
from store import cluster
from store.outages import Outage
from store.rows import select
from tests.support.logins import send_login_body
from tests.support.own_passwords import TYPIST, Site
from tests.support.records import patch_training_in_process
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

USER = ENROLLED[0]

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["postgres"], indirect=True)]


@pytest.fixture
def first(trained_deployment):
    with closing(Application(trained_deployment.data_directory)) as application:
        yield application


@pytest.fixture
def second(first, tmp_path):
    data_directory = DataDirectory(tmp_path / "second")
    data_directory.save_database_url(first.data_directory.read_database_url())
    with closing(Application(data_directory)) as application:
        yield application


def test_replay_sent_to_other_server_is_flagged(first, second):
    send_login_body(second, build_typical_body(USER, 1))
    original = send_login_body(first, build_typical_body(USER, 0))
    replay = send_login_body(second, build_typical_body(USER, 0))
    assert (replay.verdict, replay.replay_of) == ("flagged", original.seq)


def test_own_password_replay_sent_to_other_server_is_flagged(first, second):
    first_site, second_site = Site(first), Site(second)
    second_site.enrol_user()
    keys = TYPIST.generate_attempts(100, 1)[0].tolist()
    first_site.send_login(keys=keys)
    assert "replay" in second_site.send_login(keys=keys).reasons


def test_retry_sent_to_other_server_returns_stored_login(first, second):
    body = build_typical_body(USER)
    assert send_login_body(first, body) == send_login_body(second, body)


def test_alternating_logins_verify_and_rederive(first, second):
    for index in range(18):
        body = build_login_body(IMPOSTORS[0], index, user=USER.name)
        send_login_body(
            (first, second)[index % 2],
            body if index in (7, 8, 9) else build_typical_body(USER, index),
        )
    assert verify_trail(first, CLI_ACTOR).problems == ()
    report = rederive_all(second, CLI_ACTOR)
    assert (report.matched, report.differing) == (18, ())


def test_alternating_configuration_changes_keep_seals_valid(first, second):
    for context, days in ((first, 40), (second, 50), (first, 60)):
        change_settings(context, CLI_ACTOR, {"retention_days": days})
    assert verify_trail(second, CLI_ACTOR).problems == ()


def test_refresh_reloads_everything_after_missed_commits(first, second, monkeypatch):
    monkeypatch.setattr(cluster, "MAX_LOGGED_COMMITS", 1)
    change_settings(first, CLI_ACTOR, {"retention_days": 40})
    with first.begin_unit_of_work(CLI_ACTOR, alters_config=False):
        pass
    second.cluster.refresh()
    assert second.config.settings.retention_days == 40


def test_login_after_erasure_on_other_server_stores_no_timings(first, second):
    send_login_body(second, build_typical_body(USER, 0))
    erase_user(first, CLI_ACTOR, USER.name)
    login = send_login_body(second, build_typical_body(USER, 1))
    assert (login.reasons, login.keys) == (["unknown_user"], None)


def test_erasure_replaces_model_and_extends_ledger_on_other_server(first, second, monkeypatch):
    patch_training_in_process(monkeypatch)
    second.data_directory.assessment_file.write_text("{}")
    user_id = erase_user(first, CLI_ACTOR, USER.name)
    finish_erasures(first, CLI_ACTOR)

    login = send_login_body(second, build_typical_body(ENROLLED[1]))

    assert login.score is not None
    model_ids = {path.name for path in second.data_directory.models.iterdir()}
    with second.database.read() as cursor:
        assert model_ids == cluster.get_stored_model_ids(cursor) == {first.config.model.id}
    assert user_id in read_ledger(second.data_directory)
    assert not second.data_directory.assessment_file.exists()


def test_erasure_receipt_names_copies_in_postgres(first):
    erase_user(first, CLI_ACTOR, USER.name)
    [receipt] = list_erasure_receipts(first, CLI_ACTOR)
    assert "PostgreSQL's write-ahead log, replicas and backups" in receipt.format_lines()[-1]


def test_rate_limit_counts_requests_of_both_servers(first, second):
    for context in (first, second):
        context.sign_in_limiter.consume({"name": 2}, "failed sign-ins")
    with pytest.raises(RateLimitError, match="Try again in 15 min"):
        first.sign_in_limiter.consume({"name": 2}, "failed sign-ins")


def test_rate_limit_release_frees_one_request_on_both_servers(first, second):
    for context in (first, second):
        context.sign_in_limiter.consume({"name": 2}, "failed sign-ins")
    second.sign_in_limiter.release("name")
    first.sign_in_limiter.consume({"name": 2}, "failed sign-ins")
    with pytest.raises(RateLimitError, match="Too many failed sign-ins"):
        first.sign_in_limiter.consume({"name": 2}, "failed sign-ins")


def test_uptime_records_outage_only_when_no_server_runs(first, second):
    with record_uptime(first), record_uptime(second):
        pass
    with record_uptime(second), second.database.read() as cursor:
        assert [outage.cause for outage in select(cursor, Outage, "ORDER BY seq")] == [
            "not_started",
            "stopped",
        ]
