"""A challenge that a client starts with its token, and that a browser answers."""

import json

import pytest

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.auth.service.tokens import create_token, list_tokens, revoke_token
from keyatlas.features.challenge.service import challenges
from keyatlas.features.policy.service import set_policy
from store.erasure.deletion import delete_user
from tests.support.typists import ENROLLED, build_typical_body

USER = ENROLLED[0]


@pytest.fixture
def agent(context, create_client):
    token = create_token(context, CLI_ACTOR, Role.AGENT, user=USER.name)
    return create_client(headers={"Authorization": f"Bearer {token}"})


@pytest.fixture
def link(agent):
    response = agent.post("/api/v1/challenges", json={"user": USER.name, "application": "desktop"})
    assert response.status_code == 201, response.text
    return response.json()


def post_entry(client, link, **field):
    return client.post(link["url"], data={"keyatlas": json.dumps(field)})


def get_status(agent, link):
    return agent.get(f"/api/v1/challenges/{link['id']}").json()


def advance_clock(monkeypatch, duration):
    monkeypatch.setattr(challenges, "get_utc_now", lambda: get_utc_now() + duration)


def test_challenge_gives_client_the_verdict(create_client, agent, link):
    assert get_status(agent, link)["state"] == "pending"

    post_entry(create_client(), link, keys=build_typical_body(USER)["keys"])

    status = get_status(agent, link)
    assert (status["state"], status["verdict"]) == ("completed", "accepted")


def test_challenge_completes_with_policy_action_after_three_entries(
    context, create_client, agent, link
):
    set_policy(context, CLI_ACTOR, "desktop", mode="enforce")
    states = []

    for index in range(3):
        post_entry(create_client(), link, problem="pasted", typed_at=index)
        states.append(get_status(agent, link)["state"])

    assert states == ["pending", "pending", "completed"]
    assert get_status(agent, link)["action"] == "step_up"


def test_challenge_rejects_entry_after_completion(create_client, agent, link):
    post_entry(create_client(), link, problem="ime")

    response = post_entry(create_client(), link, keys=build_typical_body(USER)["keys"])

    assert response.status_code == 404
    assert get_status(agent, link)["reasons"] == ["ime"]


def test_challenge_expires(create_client, agent, link, monkeypatch):
    advance_clock(monkeypatch, challenges.CHALLENGE_LIFETIME)

    assert create_client().get(link["url"]).status_code == 404
    assert get_status(agent, link)["state"] == "expired"


def test_challenge_ends_with_revoked_token(context, create_client, link):
    revoke_token(context, CLI_ACTOR, list_tokens(context, CLI_ACTOR)[0].id)

    assert create_client().get(link["url"]).status_code == 404


def test_read_challenge_hides_it_from_other_tokens(context, create_client, link):
    token = create_token(context, CLI_ACTOR, Role.AGENT)
    other_agent = create_client(headers={"Authorization": f"Bearer {token}"})

    assert other_agent.get(f"/api/v1/challenges/{link['id']}").status_code == 404


@pytest.mark.parametrize("name", [ENROLLED[1].name, "nobody"])
def test_start_challenge_rejects_other_user_for_bound_token(agent, name):
    assert agent.post("/api/v1/challenges", json={"user": name}).status_code == 403


def test_start_challenge_limits_pending_challenges(agent, link, monkeypatch):
    monkeypatch.setattr(challenges, "MAX_PENDING_CHALLENGES", 1)

    assert agent.post("/api/v1/challenges", json={"user": USER.name}).status_code == 429


def test_delete_expired_challenges_removes_old_rows(context, agent, link, monkeypatch):
    advance_clock(monkeypatch, challenges.CHALLENGE_LIFETIME + challenges.RESULT_RETENTION)

    challenges.delete_expired_challenges(context)

    assert agent.get(f"/api/v1/challenges/{link['id']}").status_code == 404


def test_delete_user_removes_challenges(context, link):
    with context.database.write() as cursor:
        delete_user(cursor, context.config.get_user(USER.name).id)

        assert cursor.execute("SELECT id FROM challenges").fetchall() == []
