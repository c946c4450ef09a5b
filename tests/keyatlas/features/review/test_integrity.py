"""Cases under the audit trail's check, erasure and expiry."""

import shutil
from datetime import timedelta

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.audit.uptime import record_uptime
from keyatlas.features.privacy.service.erasure import erase_user, finish_erasures, set_legal_hold
from keyatlas.features.privacy.service.retention import expire_old_records
from keyatlas.features.review.schemas import export_user_reviews
from keyatlas.features.review.service.cases import read_session
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.snoozes import snooze_user
from keyatlas.features.review.triage import Triage
from tests.keyatlas.features.review.harness import MARKUP_NAME, ReviewHarness
from tests.support.deployment import Deployment
from tests.support.erasure import erase_with_mentions
from tests.support.records import edit_database, find_files_containing, set_clock_offset

FORGERIES = {
    "UPDATE reviews SET action = 'genuine'": "Review 1, which record",
    "DELETE FROM reviews": "was removed",
    "UPDATE snoozes SET ends_at = began_at": "Snooze 1, which record",
    "DELETE FROM outages": "Outage 1, which record",
    "DELETE FROM cases WHERE cause = 'flagged'": "taken out of its case",
    "DELETE FROM cases WHERE cause = 'abandoned'": "Review 1 was parted",
    "UPDATE cases SET risk = 1": "does not match its attempts",
    "UPDATE cases SET started_at = started_at - INTERVAL '1y'": "does not match its attempts",
    "UPDATE cases SET snooze_seq = 1": "no snooze covers it",
    "UPDATE case_attempts SET case_seq = (SELECT min(seq) FROM cases)": "of another login session",
    "UPDATE case_progress SET followed_seq = 999": "made to skip",
}


def test_verify_trail_detects_edited_review_snooze_outage_or_case(review_deployment, tmp_path):
    with open_application(review_deployment.data_directory) as context, record_uptime(context):
        harness = ReviewHarness(context)
        abandoned = harness.add_login("ann", "uncertain", ago_s=600)
        harness.add_login("ben", "flagged")
        harness.run(review_sessions, [abandoned], "impostor", note="Not her")
        harness.run(snooze_user, "cleo", timedelta(days=1))
        assert harness.list_audit_problems() == ()
    for number, (forgery, message) in enumerate(FORGERIES.items()):
        forged = Deployment(shutil.copytree(review_deployment.path, tmp_path / f"forged{number}"))
        edit_database(forged.data_directory, forgery)
        assert message in " ".join(forged.call(verify_trail).problems), forgery


def test_erase_user_removes_cases_and_selected_mentions(harness):
    harness.run(snooze_user, MARKUP_NAME, timedelta(days=1), "Sprained-wrist")
    own = [
        harness.add_login(MARKUP_NAME, "flagged", "replay", source="own-address") for _ in range(5)
    ]
    harness.add_login(MARKUP_NAME, "uncertain", session="own-session")
    other = harness.add_login("ann", "flagged", device=f"{MARKUP_NAME} laptop", session="s")
    harness.run(review_sessions, own[:1], "impostor", note="Own-note")
    harness.run(review_sessions, [other], "dismissed", note=f"It was {MARKUP_NAME} at her desk")
    config = harness.context.config
    with harness.context.database.read() as cursor:
        held = export_user_reviews(cursor, config, config.get_user(MARKUP_NAME).id)
    assert [len(held[part]) for part in ("cases", "reviews", "snoozes")] == [5, 1, 1]
    erase_with_mentions(harness.run, MARKUP_NAME)
    harness.add_login("ann", "flagged", session="s")
    assert [(item.case.seq, item.case.outcome) for item in harness.read_queue()] == [
        (other, "dismissed")
    ]
    harness.run(finish_erasures)
    assert harness.run(read_session, other).steps[0].note.startswith("It was (erased")
    traces = ("onerror", "own-address", "own-session", "Own-note", "Sprained-wrist")
    assert find_files_containing(harness.context.data_directory.path, *traces) == []
    assert ({seq for _, seq in harness.list_changes()}, harness.list_audit_problems()) == (
        {other},
        (),
    )


def test_case_consumer_does_not_restore_user_erased_during_batch(harness, monkeypatch):
    harness.add_login("ann", "flagged")
    kept, process_batch = harness.add_login("ben", "flagged"), Triage.process_batch

    def erase_then_process(*arguments):
        monkeypatch.setattr(Triage, "process_batch", process_batch)
        harness.run(erase_user, "ann")
        return process_batch(*arguments)

    monkeypatch.setattr(Triage, "process_batch", erase_then_process)
    assert [item.case.seq for item in harness.read_queue()] == [kept]


def test_expire_old_records_removes_cases_unless_on_legal_hold(harness, monkeypatch):
    set_clock_offset(monkeypatch, days=-200)
    expired, held = harness.add_login("ann", "flagged"), harness.add_login("ben", "flagged")
    harness.run(review_sessions, [expired, held], "genuine", note="Long ago")
    monkeypatch.undo()
    midnight = (get_utc_now() - timedelta(days=180)).replace(hour=0, minute=0, second=0)
    kept_s = (get_utc_now() - midnight).total_seconds()
    cut = harness.add_login("cleo", "flagged", session="s", risk=99, ago_s=kept_s + 600)
    harness.add_login("cleo", "flagged", session="s", ago_s=kept_s - 600)
    assert harness.get_case(cut).tries == 2
    harness.run(set_legal_hold, "ben")
    assert harness.run(expire_old_records) == 2
    assert [item.case.seq for item in harness.read_queue("genuine")] == [held]
    assert (harness.get_case(cut).tries, harness.get_case(cut).risk) == (1, 80)
    assert harness.list_audit_problems() == ()
