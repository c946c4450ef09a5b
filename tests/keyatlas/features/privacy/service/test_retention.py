import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import NotFoundError, NotSignedInError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import annotate_login, search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.sign_in import sign_in
from keyatlas.features.feeds.checkpoints import CheckpointCause, record_checkpoint
from keyatlas.features.privacy.service.erasure import preview_erasure, set_legal_hold
from keyatlas.features.privacy.service.retention import expire_old_records
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.verification.service.logins import list_logins, read_login
from keyatlas.features.verification.service.rederivation import rederive_all, rederive_login
from store.feeds import list_checkpoints_after
from store.outages import ServerHeartbeat, save_server_heartbeat
from tests.support.deployment import wait_until
from tests.support.logins import send_login_body
from tests.support.records import find_files_containing, send_traffic, set_clock_offset
from tests.support.typists import ENROLLED, build_login_body, build_typical_body


def list_login_seqs(context):
    return {login.seq for login in list_logins(context, CLI_ACTOR).items}


@pytest.mark.slow
def test_expire_old_records_deletes_logins_and_keeps_enrolment(context, monkeypatch):
    old = send_traffic(context)
    send_login_body(context, build_login_body(ENROLLED[3], user="unknown", source="qzxsource"))
    with pytest.raises(NotSignedInError, match="password"):
        sign_in(context, "nobody", "wrong", "qzxaddress")
    annotate_login(context, CLI_ACTOR, old[0].seq, "qzxnote")
    review_sessions(context, CLI_ACTOR, [old[-1].seq], "genuine", note="qzxreview")
    review_sessions(context, CLI_ACTOR, [old[0].seq], "impostor")
    set_clock_offset(monkeypatch, days=179)
    assert expire_old_records(context, CLI_ACTOR) == 0
    recent = send_traffic(context, first=5)
    assert find_files_containing(context.data_directory.path, "qzx")

    set_clock_offset(monkeypatch, days=182)
    assert expire_old_records(context, CLI_ACTOR) == len(old) + 1
    assert list_login_seqs(context) == {login.seq for login in recent}
    with pytest.raises(NotFoundError, match="no such login"):
        read_login(context, CLI_ACTOR, old[0].id)
    assert (
        find_files_containing(
            context.data_directory.path, "qzxsource", "qzxnote", "qzxreview", "qzxaddress"
        )
        == []
    )
    assert preview_erasure(context, CLI_ACTOR, old[0].user).record_counts.enrolment_attempts == 200
    assert verify_trail(context, CLI_ACTOR).problems == ()

    later = send_login_body(context, build_typical_body(ENROLLED[0], 20))
    assert later.score is not None and later.seq > recent[-1].seq
    report = rederive_all(context, CLI_ACTOR)
    assert report.is_valid and report.matched + report.attested == len(recent) + 1
    assert rederive_login(context, CLI_ACTOR, recent[0].seq).attested_in


def test_expire_old_records_keeps_logins_until_hold_is_lifted(context, monkeypatch):
    held_name = ENROLLED[0].name
    held_seqs = {login.seq for login in send_traffic(context) if login.user == held_name}
    set_legal_hold(context, CLI_ACTOR, held_name)
    set_clock_offset(monkeypatch, days=200)
    expire_old_records(context, CLI_ACTOR)
    assert list_login_seqs(context) == held_seqs
    assert rederive_all(context, CLI_ACTOR).matched == len(held_seqs)
    set_legal_hold(context, CLI_ACTOR, held_name, held=False)
    assert expire_old_records(context, CLI_ACTOR) == len(held_seqs)
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_expire_old_records_retracts_adaptations_at_half_period(context, monkeypatch):
    send_traffic(context, rounds=3)
    set_clock_offset(monkeypatch, days=92)
    assert expire_old_records(context, CLI_ACTOR) == 0
    assert search_trail(context, CLI_ACTOR, text="aged out")


@pytest.mark.slow
def test_server_expires_logins_on_schedule(trained_deployment, monkeypatch):
    set_clock_offset(monkeypatch, days=-200)
    with open_application(trained_deployment.data_directory) as context:
        send_traffic(context)
    monkeypatch.undo()
    with (
        open_application(trained_deployment.data_directory) as context,
        context.database.write() as cursor,
    ):
        save_server_heartbeat(
            cursor, ServerHeartbeat(get_utc_now(), stopped=True)
        )  # The server has run ever since.
    with trained_deployment.serve() as server:
        api = server.api("auditor")
        wait_until(lambda: not api.get("/api/v1/attempts").json()["items"])
        assert trained_deployment.call(verify_trail).problems == ()


@pytest.mark.duckdb_only
def test_expire_old_records_repeats_failed_rewrite_after_restart(trained_deployment, monkeypatch):
    with open_application(trained_deployment.data_directory) as context:
        send_login_body(context, build_login_body(ENROLLED[0], user="unknown", source="qzxsource"))
        set_clock_offset(monkeypatch, days=182)
        monkeypatch.setattr(context.database, "purge_deleted", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError, match="division by zero"):
            expire_old_records(context, CLI_ACTOR)
    with open_application(trained_deployment.data_directory) as context:
        inode_before = trained_deployment.data_directory.database.stat().st_ino
        expire_old_records(context, CLI_ACTOR)
        assert trained_deployment.data_directory.database.stat().st_ino != inode_before
    assert find_files_containing(trained_deployment.path, "qzxsource") == []
    assert not trained_deployment.data_directory.rewrite_marker.exists()


def test_expire_old_records_keeps_only_latest_checkpoint(context, monkeypatch):
    with context.database.write() as cursor:
        for _ in range(3):
            record_checkpoint(cursor, CheckpointCause.INTERVAL)
    set_clock_offset(monkeypatch, days=182)
    expire_old_records(context, CLI_ACTOR)
    with context.database.read() as cursor:
        assert [head.seq for head in list_checkpoints_after(cursor, 0, 10)] == [3]
