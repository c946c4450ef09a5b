import pytest

from keyatlas.core.errors import ForbiddenError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.review.service.cases import read_session
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.visualisation.explore.sessions import CONFIRMED_NOTE
from keyatlas.features.visualisation.service.suggestions import (
    confirm_suggestions,
    suggest_outcomes,
)
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_typical_body

VICTIM, INSIDER = ENROLLED[:2]
AUDITOR = Actor("an-auditor", Role.AUDITOR)


def submit_attack(context, session, typist=INSIDER):
    """Submit an impostor login. Each session, "a" to "d", has its own timings."""
    body = build_typical_body(typist, "abcd".index(session), user=VICTIM.name, session=session)
    return send_login_body(context, body)


@pytest.fixture
def attacks(context):
    first, *rest = (submit_attack(context, session) for session in "abc")
    assert {reason for each in rest for reason in each.reasons}.isdisjoint({"replay"})
    assert suggest_outcomes(context, CLI_ACTOR, [each.seq for each in rest]).items == []
    review_sessions(context, CLI_ACTOR, [first.seq], "impostor")
    return [each.seq for each in (first, *rest)]


def test_suggest_outcomes_predicts_same_typist_without_reviewing(context, attacks):
    other_typist_seq = submit_attack(context, "d", ENROLLED[2]).seq

    suggestions = suggest_outcomes(context, AUDITOR, [*attacks, other_typist_seq])

    actual = [
        (each.session, each.outcome, each.confidence, each.agreeing) for each in suggestions.items
    ]
    assert actual == [(seq, "impostor", 0.5, attacks[:1]) for seq in attacks[1:]]
    assert (suggestions.unreviewed, suggestions.reviewed) == (3, 1)
    assert read_session(context, CLI_ACTOR, attacks[1]).case.state == "open"


def test_confirm_suggestions_forbids_auditor():
    with pytest.raises(ForbiddenError, match="auditor role"):
        confirm_suggestions(None, AUDITOR, [1], "impostor", 1)


def test_confirm_suggestions_adds_noted_review_that_does_not_vote(context, attacks):
    confirm_suggestions(context, CLI_ACTOR, attacks[1:2], "impostor", attacks[-1])

    session = read_session(context, CLI_ACTOR, attacks[1])
    assert (session.case.state, session.steps[-1].note) == ("impostor", CONFIRMED_NOTE)
    [remaining] = suggest_outcomes(context, CLI_ACTOR, attacks).items
    assert (remaining.session, remaining.agreeing) == (attacks[2], attacks[:1])


def test_confirm_suggestions_forbids_own_logins(context, attacks):
    create_account(context, CLI_ACTOR, VICTIM.name, Role.ANALYST)
    victim = Actor(context.config.get_account(VICTIM.name).id, Role.ANALYST)
    assert [each.own for each in suggest_outcomes(context, victim, attacks).items] == [True, True]
    with pytest.raises(ForbiddenError, match="own logins"):
        confirm_suggestions(context, victim, attacks[1:], "genuine", attacks[-1])


def test_suggest_outcomes_skips_replay_of_genuine_session(context):
    body = build_typical_body(VICTIM, session="first")
    review_sessions(context, CLI_ACTOR, [send_login_body(context, body).seq], "genuine")
    replay = send_login_body(context, {**body, "id": "again", "session": "second"})
    suggestions = suggest_outcomes(context, CLI_ACTOR, [replay.seq])
    assert (suggestions.unreviewed, suggestions.reviewed, suggestions.items) == (1, 1, [])
