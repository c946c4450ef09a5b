import pytest

from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.auth.service.tokens import create_token, list_tokens
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service.logins import list_logins
from tests.support.typists import ENROLLED, build_typical_body

USER, OTHER_USER = ENROLLED[:2]


@pytest.fixture(scope="module")
def post_attempt(server):
    result = server.deployment.run("token", "create", "--role", "agent", "--user", USER.name)
    with server.client(headers={"Authorization": f"Bearer {result.stdout.strip()}"}) as client:
        yield lambda body: client.post("/api/v1/attempts", json=body)


def test_bound_token_submits_for_its_user_in_any_case(post_attempt):
    assert (
        post_attempt(build_typical_body(USER, user=USER.name.upper())).json()["verdict"]
        == "accepted"
    )


def test_bound_token_gets_same_403_for_known_and_unknown_names(server, post_attempt):
    stored_logins = server.deployment.call(list_logins).items
    known, unknown = (
        post_attempt(build_typical_body(OTHER_USER, user=name))
        for name in (OTHER_USER.name, "nobody")
    )
    assert (known.status_code, unknown.status_code) == (403, 403)
    assert known.content == unknown.content
    assert server.deployment.call(list_logins).items == stored_logins


def test_create_token_rejects_user_for_other_roles(context):
    with pytest.raises(InvalidInputError, match=r"Only an agent token.*analyst"):
        create_token(context, CLI_ACTOR, Role.ANALYST, user=USER.name)


@pytest.mark.parametrize("name", ["nobody", ""])
def test_create_token_rejects_unknown_user(context, name):
    with pytest.raises(NotFoundError, match="No user is named"):
        create_token(context, CLI_ACTOR, Role.AGENT, user=name)


def test_bearer_actor_of_bound_token_is_the_token(context):
    secret = create_token(context, CLI_ACTOR, Role.AGENT, user=USER.name)
    [summary] = list_tokens(context, CLI_ACTOR)
    assert (authenticate_bearer(context.config, secret).id, summary.user) == (summary.id, USER.name)


def test_erase_user_deletes_bound_token(context):
    secret = create_token(context, CLI_ACTOR, Role.AGENT, user=USER.name)
    erase_user(context, CLI_ACTOR, USER.name)
    assert authenticate_bearer(context.config, secret) is None
