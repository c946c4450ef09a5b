from datetime import timedelta

import pytest

from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.enrolment.service.invitations import add_alias
from keyatlas.features.review.profile_updates import MAX_ADAPTED_ATTEMPTS
from keyatlas.features.review.service.cases import read_session
from keyatlas.features.review.service.reviews import UNASSIGNED, review_sessions, undo_reviews
from keyatlas.features.verification.service.profiles import freeze_profile
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.keyatlas.features.review.harness import ReviewHarness
from tests.support.logins import send_login_body
from tests.support.records import set_clock_offset
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body


def test_genuine_review_adapts_profile_and_undo_retracts(harness, monkeypatch):
    seqs = [harness.add_login("ann", verdict, session="s") for verdict in ("uncertain", "flagged")]
    analyst = harness.create_account("analyst")
    set_clock_offset(monkeypatch, minutes=10)
    result = harness.run(review_sessions, seqs, "genuine", note="Rang her", by=analyst)
    case = harness.get_case(seqs[1])
    assert (result.case_seqs, harness.list_learned(), harness.read_queue()) == (seqs[:1], seqs, [])
    assert (case.state, case.reviewer) == ("genuine", "analyst")
    assert timedelta(seconds=case.time_to_review_s) // timedelta(minutes=1) in (10, 11)
    harness.run(undo_reviews, result.review_seqs)
    assert (harness.list_learned(), harness.get_case(seqs[0]).state) == ([], "open")
    steps = harness.run(read_session, seqs[0]).steps
    assert [(step.action, step.note) for step in steps] == [
        ("genuine", "Rang her"),
        ("undone", None),
    ]
    assert [kind for kind, _ in harness.list_changes()] == ["opened", "reviewed", "review_undone"]
    assert harness.list_audit_problems() == ()
    with pytest.raises(ConflictError, match="already undone"):
        harness.run(undo_reviews, result.review_seqs)


def test_impostor_review_retracts_session_that_raised_no_alert(harness):
    other = harness.add_login("ann", "accepted", session="hers", learned=True)
    accepted = [harness.add_login("ann", "accepted", session="s", learned=True) for _ in range(2)]
    result = harness.run(review_sessions, accepted[1:], "impostor")
    assert (harness.list_learned(), result.retracted, harness.get_case(accepted[0]).cause) == (
        [other],
        2,
        "reported",
    )
    harness.run(undo_reviews, result.review_seqs)
    assert (harness.list_learned(), harness.list_audit_problems()) == ([other, *accepted], ())


def test_impostor_review_retracts_session_attempts_outside_case(harness):
    harness.add_login("ann", "accepted", session="s", learned=True, ago_s=7200)
    harness.add_login("ann", "accepted", "burst", session="s", learned=True)
    other_user_seq = harness.add_login("ben", "accepted", session="s", learned=True)
    harness.run(review_sessions, [harness.add_login("ann", "flagged", session="s")], "impostor")
    assert harness.list_learned() == [other_user_seq]


def test_genuine_review_skips_ineligible_attempts_and_frozen_profile(harness):
    seqs = [
        harness.add_login("ann", "flagged", reason)
        for reason in ("replay", "scripted", "without_return")
    ]
    seqs += [harness.add_login("ben", "flagged"), harness.add_login("cleo", "unscored", "pasted")]
    harness.run(freeze_profile, "ben")
    assert len(harness.run(review_sessions, seqs, "genuine").case_seqs) == 5
    assert harness.list_learned() == []


def test_genuine_review_adds_at_most_max_adapted_attempts(harness):
    seqs = [
        harness.add_login("ann", "flagged", session="s") for _ in range(MAX_ADAPTED_ATTEMPTS + 2)
    ]
    harness.run(review_sessions, seqs, "genuine")
    assert harness.list_learned() == seqs[2:]


@pytest.mark.parametrize("later_outcome", ["impostor", "dismissed"])
def test_undo_restores_replaced_genuine_review(harness, later_outcome):
    seq = harness.add_login("ann", "flagged")
    harness.run(review_sessions, [seq], "genuine")
    second = harness.run(review_sessions, [seq], later_outcome)
    assert (harness.get_case(seq).state, harness.list_learned()) == (later_outcome, [])
    harness.run(undo_reviews, second.review_seqs)
    assert (harness.get_case(seq).state, harness.list_learned()) == ("genuine", [seq])


def test_review_ignores_attempts_after_seen_through(harness):
    seen = harness.add_login("ann", "flagged", session="s")
    harness.add_login("ann", "flagged", session="s")
    harness.run(review_sessions, [seen], "genuine", seen_through=seen)
    assert (harness.list_learned(), harness.get_case(seen).state) == ([seen], "open")


@pytest.mark.parametrize(("outcome", "state"), [("genuine", "genuine"), ("impostor", "open")])
def test_later_accepted_attempt_reopens_only_impostor_case(harness, outcome, state):
    seq = harness.add_login("ann", "flagged", session="s")
    harness.run(review_sessions, [seq], outcome)
    harness.add_login("ann", "accepted", session="s")
    assert harness.get_case(seq).state == state


def test_review_and_undo_reject_own_logins(harness):
    harness.run(add_alias, "ann", "ann@example.org")
    ann = harness.create_account("ANN@example.org")
    own, other = harness.add_login("ann", "flagged"), harness.add_login("ben", "flagged")
    with pytest.raises(ForbiddenError, match="own logins"):
        harness.run(review_sessions, [own], "dismissed", by=ann)
    with pytest.raises(ConflictError, match="own logins"):
        harness.run(review_sessions, [own], assignee="ann@example.org")
    result = harness.run(review_sessions, [own, other], "genuine", by=ann)
    assert (result.case_seqs, result.own_left_out, harness.list_learned()) == ([other], 1, [other])
    verdict = harness.run(review_sessions, [own], "impostor")
    with pytest.raises(ForbiddenError, match="own logins"):
        harness.run(undo_reviews, verdict.review_seqs, by=ann)


def test_assignee_persists_until_cleared(harness):
    analyst, seq = harness.create_account("analyst"), harness.add_login("ann", "flagged")
    harness.add_login("ben", "flagged")
    harness.run(review_sessions, [seq], assignee="analyst")
    harness.run(review_sessions, [seq], note="Asked her manager")
    assert [item.case.assignee for item in harness.read_queue(only_mine=True, by=analyst)] == [
        "analyst"
    ]
    harness.run(review_sessions, [seq], assignee=UNASSIGNED)
    assert (harness.read_queue(only_mine=True, by=analyst), len(harness.read_queue())) == ([], 2)


def test_only_unreviewed_keeps_colleagues_outcome(harness):
    first, second = harness.add_login("ann", "flagged"), harness.add_login("ben", "flagged")
    harness.run(review_sessions, [first], "impostor", by=harness.create_account("quicker"))
    with pytest.raises(ConflictError, match="quicker has just reviewed this as impostor"):
        harness.run(review_sessions, [first], "genuine", only_unreviewed=True)
    result = harness.run(review_sessions, [first, second], "dismissed", only_unreviewed=True)
    assert (result.case_seqs, result.already_reviewed) == ([second], 1)


def test_rejected_review_stores_nothing(harness):
    accepted, exempt = (
        harness.add_login("ann", "accepted"),
        harness.add_login("ben", "unscored", "exempt"),
    )
    auditor = harness.create_account("auditor", Role.AUDITOR)
    refusals = [
        (NotFoundError, "no login attempt", [accepted, 10**6], {"outcome": "genuine"}),
        (ConflictError, "exempt", [accepted, exempt], {"outcome": "genuine"}),
        (ConflictError, "does not review", [accepted], {"assignee": "auditor"}),
        (InvalidInputError, "maybe", [accepted], {"outcome": "maybe"}),
        (InvalidInputError, "4,001", [accepted], {"note": "x" * 4001}),
        (InvalidInputError, "Give an outcome", [accepted], {}),
        (InvalidInputError, "not 501", [accepted] * 501, {"outcome": "genuine"}),
        (ForbiddenError, "auditor", [accepted], {"outcome": "genuine", "by": auditor}),
    ]
    for error, message, seqs, options in refusals:
        with pytest.raises(error, match=message):
            harness.run(review_sessions, seqs, **options)
    assert (
        harness.get_case(accepted),
        harness.list_learned(),
        harness.list_changes(),
        harness.list_audit_problems(),
    ) == (None, [], [], ())


def test_review_changes_live_profile_and_decisions_rederive(context):
    def send_impostor_attempt(repetition):
        return send_login_body(
            context, build_typical_body(IMPOSTORS[0], repetition, user=ENROLLED[0].name)
        )

    flagged = [send_impostor_attempt(repetition).seq for repetition in range(3)]
    result = review_sessions(context, CLI_ACTOR, flagged, "genuine")
    after_review = send_impostor_attempt(3)
    undo_reviews(context, CLI_ACTOR, result.review_seqs)
    after_undo = send_impostor_attempt(3)
    assert after_review.score < after_undo.score
    assert rederive_all(context, CLI_ACTOR).matched == 5
    assert ReviewHarness(context).list_audit_problems() == ()


def test_attempt_arriving_during_review_is_counted_once(harness):
    first = harness.add_login("ann", "accepted", session="s")
    harness.context.update_cases()
    late = harness.add_login("ann", "flagged", session="s")
    harness.context.last_login_seq = first  # as CaseConsumer saw it, just before the review began
    with pytest.raises(ConflictError, match="only just arrived"):
        harness.run(review_sessions, [late], "impostor")
    harness.run(review_sessions, [first], "dismissed")
    harness.context.last_login_seq = late

    assert (harness.get_case(late).seq, harness.get_case(late).state) == (first, "open")
    assert harness.list_audit_problems() == ()
