"""Forward auth in process. Each client stands for one browser behind the proxy."""

import html
import json
import re
import time

import pytest
from itsdangerous import TimestampSigner

from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.policy.service import set_policy
from keyatlas.features.verification.service.logins import list_logins
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

ORIGIN = "https://wiki.example.org"
CHALLENGE_PATH, STEP_UP_PATH = "/_keyatlas/challenge", "/_keyatlas-step-up"
USER, NEW_USER = ENROLLED[0], IMPOSTORS[0]


@pytest.fixture
def open_browser(context, create_client):
    """A function that returns a client with the proxy's headers for a user. `wiki` enforces."""
    set_policy(context, CLI_ACTOR, "wiki", mode="enforce", origins=[ORIGIN])
    headers = {
        "X-Keyatlas-Token": create_token(context, CLI_ACTOR, Role.APPLICATION),
        "X-Keyatlas-Application": "wiki",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Host": "wiki.example.org",
        "X-Forwarded-For": "198.51.100.1, 203.0.113.7",
    }
    return lambda name=USER.name: create_client(
        ORIGIN, headers={**headers, "X-Keyatlas-User": name.encode()}
    )


def parse_state(page):
    return re.search(r'name="state" value="([^"]*)"', page.text)[1]


def parse_target(page):
    return html.unescape(re.search(r'content="0; url=([^"]*)"', page.text)[1])


def post_entry(client, page=None, **field):
    state = parse_state(page or client.get(CHALLENGE_PATH))
    return client.post(CHALLENGE_PATH, data={"state": state, "keyatlas": json.dumps(field)})


def type_as(client, typist):
    return post_entry(client, keys=build_typical_body(typist)["keys"])


def answer_notice(client, answer):
    form = {"state": parse_state(client.get(CHALLENGE_PATH)), "answer": answer}
    return client.post("/_keyatlas/consent", data=form)


def has_pass(client):
    status = client.get("/_keyatlas/auth").status_code
    assert status in (204, 303)
    return status == 204


def get_logins(context):
    return list_logins(context, CLI_ACTOR).items


@pytest.mark.parametrize(("path", "status"), [("auth", 303), ("auth-request", 403)])
def test_auth_without_pass_points_to_challenge(open_browser, path, status):
    response = open_browser().get(f"/_keyatlas/{path}", headers={"X-Forwarded-Uri": "/a?b=1&c=2"})

    assert response.status_code == status
    assert response.headers["location"] == f"{ORIGIN}{CHALLENGE_PATH}?next=%2Fa%3Fb%3D1%26c%3D2"


def test_accepted_entry_sets_secure_pass(context, open_browser):
    client = open_browser()

    response = type_as(client, USER)

    assert has_pass(client)
    assert re.match(r"__Host-.*HttpOnly.*SameSite=lax; Secure", response.headers["set-cookie"])
    [login] = get_logins(context)
    assert (login.application, login.source) == ("wiki", "203.0.113.7")


@pytest.mark.parametrize(("mode", "is_pass_expected"), [("monitor", True), ("enforce", False)])
def test_impostor_passes_only_in_monitor_mode(context, open_browser, mode, is_pass_expected):
    set_policy(context, CLI_ACTOR, "wiki", mode=mode)
    client = open_browser()

    type_as(client, ENROLLED[1])

    assert [login.verdict for login in get_logins(context)] == ["flagged"]
    assert has_pass(client) == is_pass_expected


def test_pass_is_invalid_for_other_user(open_browser):
    client, other_client = open_browser(), open_browser(ENROLLED[1].name)
    type_as(client, USER)

    other_client.cookies = client.cookies

    assert has_pass(client)
    assert not has_pass(other_client)


def test_pass_expires(open_browser, monkeypatch):
    client = open_browser()
    type_as(client, USER)

    monkeypatch.setattr(TimestampSigner, "get_timestamp", lambda _: int(time.time()) + 3601)

    assert not has_pass(client)


def test_pass_from_monitor_mode_ends_with_enforcement(context, open_browser):
    set_policy(context, CLI_ACTOR, "wiki", mode="monitor")
    client = open_browser()
    type_as(client, USER)

    set_policy(context, CLI_ACTOR, "wiki", mode="enforce")

    assert not has_pass(client)


def test_prompt_state_is_invalid_as_pass(open_browser):
    client = open_browser()
    state = parse_state(client.get(CHALLENGE_PATH))
    type_as(client, USER)
    [cookie_name] = client.cookies

    client.cookies = {cookie_name: state}

    assert not has_pass(client)


def test_challenge_redirects_only_within_origin(open_browser):
    client = open_browser()
    type_as(client, USER)

    for target in ("https://other.example", "//other.example", "@other.example", ".other.example"):
        location = client.get(CHALLENGE_PATH, params={"next": target}).headers["location"]
        assert location.startswith(f"{ORIGIN}/")


def test_invalid_proxy_headers_are_rejected(context, open_browser):
    client = open_browser()
    agent_token = create_token(context, CLI_ACTOR, Role.AGENT)

    for headers, status, message in [
        ({"X-Keyatlas-Token": "ka_wrong"}, 403, "application role"),
        ({"X-Keyatlas-Token": agent_token}, 403, "application role"),
        ({"X-Keyatlas-User": ""}, 422, "X-Keyatlas-User"),
        ([("X-Keyatlas-User", "a"), ("X-Keyatlas-User", "b")], 422, "exactly one"),
        ({"X-Keyatlas-Application": "mail"}, 403, "not registered"),
        ({"X-Forwarded-Host": "other.example"}, 403, "not registered"),
        ({"Origin": "https://other.example"}, 403, "other sites"),
    ]:
        response = client.post(CHALLENGE_PATH, headers=headers)
        assert (response.status_code, message in response.text) == (status, True), headers


def test_proxy_token_header_grants_no_api_access(open_browser):
    assert open_browser().get("http://127.0.0.1:8501/api/v1/password").status_code == 401


def test_entry_with_other_users_state_is_not_stored(context, open_browser):
    other_page = open_browser(ENROLLED[1].name).get(CHALLENGE_PATH)

    response = post_entry(open_browser(), other_page, keys=build_typical_body(USER)["keys"])

    assert (response.status_code, get_logins(context)) == (303, [])


def test_entry_cannot_name_another_user(open_browser):
    client = open_browser()

    post_entry(client, **build_typical_body(ENROLLED[1], application="mail"))

    assert not has_pass(client)


def test_invalid_entry_is_stored_as_missing(context, open_browser):
    response = post_entry(open_browser(), keys=[[0, "x"]])

    assert response.status_code == 403
    assert [login.reasons for login in get_logins(context)] == [["missing"]]


def test_pasted_entry_is_denied_at_third_try(open_browser):
    client, page, statuses = open_browser(), None, []

    for index in range(3):
        page = post_entry(client, page, problem="pasted", typed_at=index)
        statuses.append(page.status_code)

    assert statuses == [200, 200, 403]


def test_new_user_is_scored_after_five_logins(context, open_browser):
    answer_notice(open_browser("Zoë"), "agree")

    for repetition in range(5):
        client = open_browser("Zoë")
        post_entry(client, keys=build_login_body(NEW_USER, repetition)["keys"])
        assert has_pass(client)
    impostor_client = open_browser("Zoë")
    type_as(impostor_client, ENROLLED[1])

    assert get_logins(context)[0].verdict in ("uncertain", "flagged")
    assert not has_pass(impostor_client)


def test_declining_user_passes_without_typing(context, open_browser):
    client = open_browser("new")
    answer_notice(client, "decline")

    client.get(CHALLENGE_PATH)

    assert has_pass(client)
    assert [login.reasons for login in get_logins(context)] == [["exempt"]]


def test_second_answer_to_notice_is_ignored(context, open_browser):
    client = open_browser("new")
    state = parse_state(client.get(CHALLENGE_PATH))

    for answer in ("agree", "decline"):
        client.post("/_keyatlas/consent", data={"state": state, "answer": answer})

    assert context.config.get_user("new").consent == "given"


def test_policy_can_deny_self_enrolment(context, open_browser):
    set_policy(context, CLI_ACTOR, "wiki", rules={"unscored.unknown_user": "deny"})

    assert open_browser("new").get(CHALLENGE_PATH).status_code == 403


def test_step_up_is_refused_unless_policy_enables_it(open_browser):
    assert open_browser().get(STEP_UP_PATH).status_code == 403


def test_step_up_confirms_entry_and_sets_pass(context, open_browser):
    set_policy(context, CLI_ACTOR, "wiki", proxy_step_up=True)
    client = open_browser()
    target = parse_target(type_as(client, ENROLLED[1]))
    assert not has_pass(client)
    count_query = "SELECT count(*) FROM profile_log"
    with context.database.read() as cursor:
        [(count_before,)] = cursor.execute(count_query).fetchall()

    client.get(target)

    assert has_pass(client)
    with context.database.read() as cursor:
        assert cursor.execute(count_query).fetchall()[0][0] > count_before


def test_step_up_url_gives_no_pass_in_other_browser(context, open_browser):
    set_policy(context, CLI_ACTOR, "wiki", proxy_step_up=True)
    client, other_client = open_browser(), open_browser()

    other_client.get(parse_target(type_as(client, ENROLLED[1])))

    assert not has_pass(other_client)


def test_consent_requires_step_up_if_proxy_has_it(context, open_browser):
    set_policy(context, CLI_ACTOR, "wiki", proxy_step_up=True)
    client = open_browser("new")
    assert STEP_UP_PATH in client.get(CHALLENGE_PATH).headers["location"]
    form = {"state": parse_state(client.get(STEP_UP_PATH)), "answer": "decline"}

    assert client.post("/_keyatlas/consent", data=form).status_code == 403
    assert context.config.find_user("new") is None
    client.post(STEP_UP_PATH, data=form)
    assert context.config.get_user("new").consent == "declined"
