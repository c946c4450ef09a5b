from datetime import timedelta

import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.features.review import case_consumer
from keyatlas.features.review.service.cases import (
    read_case_changes,
    read_cases_by_attempt,
    read_session,
)
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.search import search_logins
from keyatlas.features.review.service.snoozes import end_snooze, list_snoozes, snooze_user
from keyatlas.features.review.service.threshold_preview import preview_threshold
from store import rows
from tests.keyatlas.features.review.harness import MARKUP_NAME, ReviewHarness
from tests.support.records import set_clock_offset


def test_read_queue_sorts_by_risk_and_groups_incident(harness):
    harness.add_login("ann", "uncertain", ago_s=600, session="left")
    for _ in range(3):
        harness.add_login("ben", "unscored", "pasted")
    for n in range(20):
        harness.add_login("cleo", "flagged", risk=70 + n)
    harness.add_login("dev", "flagged", risk=95)
    harness.add_login("eli", "accepted")
    assert [
        (item.case.user, item.case.cause, item.tries, bool(item.incident))
        for item in harness.read_queue()
    ] == [
        ("dev", "flagged", 1, False),
        ("cleo", "flagged", 20, True),
        ("ann", "abandoned", 1, False),
        ("ben", "unscored", 3, False),
    ]
    assert harness.list_audit_problems() == ()


def test_uncertain_session_times_out_into_case_with_earlier_attempts(harness, monkeypatch):
    first = harness.add_login("ann", "accepted", session="s")
    harness.add_login("ann", "uncertain", session="s")
    assert harness.read_queue() == []
    set_clock_offset(monkeypatch, minutes=3)
    assert [(item.case.seq, item.tries) for item in harness.read_queue()] == [(first, 2)]


def test_case_consumer_is_unaffected_by_restarts_and_batch_size(review_deployment, monkeypatch):
    monkeypatch.setattr(case_consumer, "BATCH_SIZE", 2)
    runs = [
        [("ann", "uncertain", "s"), ("ben", "unscored", None), *[("cleo", "flagged", None)] * 4],
        [("ann", "flagged", "s"), ("ben", "unscored", None), ("cleo", "flagged", None)],
        [("ann", "accepted", "s"), ("ben", "unscored", None), ("cleo", "flagged", None)],
    ]
    changes = []
    for logins in runs:
        with open_application(review_deployment.data_directory) as context:
            harness = ReviewHarness(context)
            for name, verdict, session in logins:
                harness.add_login(name, verdict, session=session)
            changes += harness.run(read_case_changes, changes[-1].seq if changes else 0)
            rows = {(item.case.user, item.cases, item.tries) for item in harness.read_queue()}
    assert rows == {("ann", 1, 3), ("ben", 1, 3), ("cleo", 6, 6)}
    assert [each.seq for each in changes] == list(range(1, len(changes) + 1))
    assert [each.kind for each in changes if each.case.user == "ann"] == ["opened", "grew"]
    assert [each.incident.seq for each in changes if each.kind == "joined_incident"] == [1] * 6


def test_snooze_withholds_cases_until_expired_or_ended(harness, monkeypatch):
    harness.run(snooze_user, "ANN", timedelta(hours=1), "A bandaged hand")
    harness.run(snooze_user, "ben", timedelta(days=3))
    held = [harness.add_login(name, "flagged") for name in ("ann", "ben")]
    assert (harness.read_queue(), harness.list_changes()) == ([], [])
    assert {item.case.seq for item in harness.read_queue("snoozed")} == set(held)
    assert [each.note for each in harness.run(list_snoozes)] == ["A bandaged hand", None]
    harness.run(end_snooze, "ben")
    set_clock_offset(monkeypatch, hours=2)
    later = [harness.add_login(name, "flagged") for name in ("ann", "ben")]
    assert harness.list_changes() == [("opened", seq) for seq in later]
    assert (harness.run(list_snoozes), harness.list_audit_problems()) == ([], ())


def test_end_snooze_rejects_user_without_snooze(harness):
    with pytest.raises(ConflictError, match="not snoozed"):
        harness.run(end_snooze, "ben")


def test_snooze_user_rejects_duration_out_of_range(harness):
    for duration in (timedelta(0), timedelta(days=31)):
        with pytest.raises(InvalidInputError, match="30 days"):
            harness.run(snooze_user, "ann", duration)


def test_snooze_user_rejects_own_user(harness):
    with pytest.raises(ForbiddenError, match="own logins"):
        harness.run(snooze_user, "ann", timedelta(days=1), by=harness.create_account("Ann"))


def test_search_logins_applies_each_filter_and_pages_without_gaps(harness, monkeypatch):
    monkeypatch.setattr(rows, "INITIAL_SCAN_WINDOW", 2)
    old = harness.add_login("ann", "flagged", ago_s=7200, source="10.0.0.1")
    markup = harness.add_login(MARKUP_NAME, "flagged", source="10.0.1.1", device="Kiosk")
    accepted = harness.add_login("ann", "accepted", source="192.0.2.1", application="%vpn")
    harness.run(review_sessions, [old], "impostor")

    def search(**filters):
        return [hit.login.seq for hit in harness.run(search_logins, **filters).items]

    hour_ago = get_utc_now() - timedelta(hours=1)
    assert (search(user="Ann"), search(user=MARKUP_NAME)) == ([accepted, old], [markup])
    assert (search(start=hour_ago), search(end=hour_ago)) == ([accepted, markup], [old])
    assert (search(verdicts=["flagged"]), search(source="10.0.0.")) == ([markup, old], [old])
    assert (search(device="kiosk"), search(application="%")) == ([markup], [accepted])
    assert [search(states=[s]) for s in ("impostor", "open", "none")] == [
        [old],
        [markup],
        [accepted],
    ]
    first = harness.run(search_logins, limit=2)
    assert search(before_seq=first.next_before_seq) == [old]
    assert harness.run(read_cases_by_attempt, [old, markup, accepted]).keys() == {old, markup}
    with pytest.raises(NotFoundError, match="nobody"):
        search(user="nobody")


def test_read_session_rejects_unknown_seq(harness):
    for seq in (1, 10**6, 10**30):
        with pytest.raises(NotFoundError, match="expired or been erased"):
            harness.run(read_session, seq)


def test_preview_threshold_counts_last_week_at_both_rates(harness):
    harness.add_login("eli", "flagged", risk=99, ago_s=8 * 86_400)
    caught = harness.add_login("ann", "uncertain", risk=55)
    harness.add_login("ben", "accepted", risk=45)
    harness.add_login("cleo", "flagged", risk=99)
    harness.run(review_sessions, [caught], "impostor")
    looser, stricter = (harness.run(preview_threshold, rate) for rate in (0.05, 0.001))
    assert (looser.scored_count, looser.present.accepted, looser.present.flagged) == (3, 1, 1)
    assert (looser.proposed.accepted, stricter.proposed.accepted) == (2, 0)
    assert looser.present.impostor_tries_accepted == 0
    assert looser.proposed.impostor_tries_accepted == 1
    assert harness.context.config.thresholds.version == 1


def test_preview_threshold_rejects_rate_out_of_range(harness):
    with pytest.raises(InvalidInputError, match="between"):
        harness.run(preview_threshold, 0.5)


def test_preview_threshold_keeps_verdicts_not_decided_by_score(harness):
    harness.add_login("ann", "uncertain", "recent_failures", risk=10)
    harness.add_login("ben", "uncertain", "thin_profile", risk=90)
    present = harness.run(preview_threshold, 0.05).present

    assert (present.accepted, present.uncertain, present.flagged) == (0, 2, 0)


def test_preview_threshold_flags_attempt_limit_unless_accepted(harness):
    borderline = harness.add_login("ann", "flagged", "borderline", "attempt_limit", risk=55)
    harness.add_login("ben", "flagged", "recent_failures", "attempt_limit", risk=10)
    harness.run(review_sessions, [borderline], "impostor")
    preview = harness.run(preview_threshold, 0.05)

    assert (preview.present.accepted, preview.present.flagged) == (0, 2)
    assert (preview.proposed.accepted, preview.proposed.flagged) == (1, 1)
    assert preview.present.genuine_tries_flagged == 0
