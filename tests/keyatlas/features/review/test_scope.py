"""Which cases a view holds, and which of them a review may change."""

from datetime import timedelta

import pytest

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError
from keyatlas.features.review.service.cases import read_cases, read_incident
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.search import search_logins
from keyatlas.features.review.service.snoozes import end_snooze, snooze_user
from tests.keyatlas.features.review.harness import NAMES


@pytest.fixture
def shared_incident(harness):
    """An incident of six cases: two assigned to `first`, three to `second`, one to nobody."""
    seqs = [harness.add_login(name, "flagged", source="198.18.0.1") for name in NAMES]
    analyst = harness.create_account("first")
    harness.create_account("second")
    harness.run(review_sessions, seqs[:2], assignee="first")
    harness.run(review_sessions, seqs[2:5], assignee="second")
    return harness.get_case(seqs[0]).incident_seq, seqs, analyst


def test_read_incident_only_mine_excludes_colleagues_cases(harness, shared_incident):
    incident_seq, seqs, analyst = shared_incident
    detail = harness.run(read_incident, incident_seq, only_mine=True, by=analyst)
    assert {case.seq for case in detail.cases} == set(seqs[:2])


def test_read_cases_only_mine_excludes_colleagues_cases(harness, shared_incident):
    incident_seq, seqs, analyst = shared_incident
    cases = harness.run(read_cases, [], [incident_seq], only_mine=True, by=analyst)
    assert {case.seq for case in cases} == set(seqs[:2])


def test_read_queue_counts_incident_cases_by_assignee(harness, shared_incident):
    [item] = harness.read_queue()
    assert item.cases_by_assignee == {"first": 2, "second": 3}


def test_review_sessions_rejects_outcome_over_unseen_review(harness):
    seq = harness.add_login("ann", "flagged")
    seen = harness.run(review_sessions, [seq], "genuine").review_seqs
    harness.run(
        review_sessions, [seq], "impostor", seen_reviews=seen, by=harness.create_account("first")
    )
    with pytest.raises(ConflictError, match="first has just reviewed this as impostor"):
        harness.run(review_sessions, [seq], "dismissed", seen_reviews=seen)
    assert harness.get_case(seq).state == "impostor"


def test_review_sessions_skips_only_cases_with_unseen_review(harness):
    taken, free = (harness.add_login(name, "flagged") for name in ("ann", "ben"))
    harness.run(review_sessions, [taken], "impostor")
    done = harness.run(review_sessions, [taken, free], "dismissed", seen_reviews=[])
    assert (done.case_seqs, done.already_reviewed) == ([free], 1)


@pytest.fixture
def snoozed_seq(harness):
    harness.run(snooze_user, "ann", timedelta(hours=1))
    seq = harness.add_login("ann", "flagged")
    assert harness.get_case(seq).state == "snoozed"
    return seq


def test_end_snooze_opens_its_cases(harness, snoozed_seq):
    harness.run(end_snooze, "ann")
    assert ([item.case.seq for item in harness.read_queue()], harness.read_queue("snoozed")) == (
        [snoozed_seq],
        [],
    )
    assert [hit.login.seq for hit in harness.run(search_logins, states=["open"]).items] == [
        snoozed_seq
    ]


def test_snooze_expiry_opens_its_cases(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "keyatlas.core.unit_of_work.get_utc_now", lambda: get_utc_now() - timedelta(hours=2)
        )
        harness.run(snooze_user, "ann", timedelta(hours=1))
    seq = harness.add_login("ann", "flagged", ago_s=5400)
    assert (harness.get_case(seq).state, harness.list_changes()) == ("open", [])


def test_snooze_extension_keeps_cases_snoozed(harness, snoozed_seq):
    harness.run(snooze_user, "ann", timedelta(days=1))
    assert harness.get_case(snoozed_seq).state == "snoozed"


def test_later_snooze_leaves_released_cases_open(harness, snoozed_seq):
    harness.run(end_snooze, "ann")
    harness.run(snooze_user, "ann", timedelta(days=1))
    assert harness.get_case(snoozed_seq).state == "open"
