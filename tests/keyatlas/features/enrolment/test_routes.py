from urllib.parse import quote

import pytest

from tests.support.enrolment import build_repetition_body, parse_link_secret
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body


@pytest.fixture(scope="module")
def admin(server):
    return server.api("admin")


def create_link_client(server, link):
    return server.client(headers={"Authorization": f"Bearer {parse_link_secret(link)}"})


def invite_user(server, admin, name, aliases=()):
    body = {"people": [{"name": name, "aliases": aliases}]}
    [answer] = admin.post("/api/v1/invitations", json=body).json()
    assert answer["link"].startswith(f"{server.url}/enrol#")
    return create_link_client(server, answer["link"])


def test_enrolment_routes_take_consent_then_count_repetition(server, admin):
    enrollee, body = invite_user(server, admin, "over-http"), build_repetition_body(IMPOSTORS[0], 0)
    state = enrollee.get("/api/v1/enrolment").json()
    assert (state["consent"], state["target"], state["sitting_size"]) == ("pending", 400, 50)
    assert enrollee.post("/api/v1/enrolment/attempts", json=body).status_code == 403
    assert enrollee.post("/api/v1/enrolment/consent", json={"given": "no"}).status_code == 422
    enrollee.post("/api/v1/enrolment/consent", json={"given": True})

    first, again = (enrollee.post("/api/v1/enrolment/attempts", json=body).json() for _ in range(2))
    assert first == again
    assert (first["counted"], first["state"]["done_this_sitting"]) == (True, 1)
    points = [enrollee.get(f"/api/v1/enrolment/map?after={n}").json()["points"] for n in (0, 1, 9)]
    assert [len(each) for each in points] == [1, 0, 0]


def test_invitation_token_is_rejected_outside_enrolment(server, admin):
    enrollee = invite_user(server, admin, "confined")
    for path in ("people", "people/confined", "attempts", "connection-check", "live/atlas"):
        assert enrollee.get(f"/api/v1/{path}").status_code == 403, path
    assert enrollee.post("/api/v1/attempts", json=build_login_body(ENROLLED[0])).status_code == 403
    assert enrollee.get("/people").status_code == 303


def test_agent_token_is_rejected_by_enrolment_routes(server):
    agent = server.api("agent")
    entry = build_repetition_body(IMPOSTORS[0], 0, user=ENROLLED[0].name)
    assert agent.post("/api/v1/enrolment/attempts", json=entry).status_code == 403
    for action in ("link", "reset", "top-up"):
        assert agent.post(f"/api/v1/people/{ENROLLED[0].name}/{action}").status_code == 403


def test_get_enrolment_asks_imported_user_for_consent(server, admin):
    state = invite_user(server, admin, ENROLLED[1].name).get("/api/v1/enrolment").json()
    assert (state["consent"], state["done"], state["protected"]) == ("pending", 200, True)


@pytest.fixture
def invited_user(server, admin, request):
    """The client and API path of a new user whose name needs escaping and case folding."""
    name = f"R&D/José?{request.node.name}"
    return invite_user(server, admin, name), f"/api/v1/people/{quote(name.lower(), safe='')}"


def test_patch_person_applies_nothing_on_conflict(admin, invited_user):
    _, path = invited_user
    assert admin.patch(path, json={"confirmed": True, "suspended": True}).status_code == 409
    assert admin.get(path).json()["stage"] == "invited"


def test_patch_person_suspends_user(admin, invited_user):
    _, path = invited_user
    assert admin.patch(path, json={"suspended": True}).json()["stage"] == "suspended"


def test_post_alias_rejects_name_of_other_user(admin, invited_user):
    _, path = invited_user
    assert admin.post(f"{path}/aliases", json={"alias": ENROLLED[0].name}).status_code == 409


def test_alias_routes_ignore_letter_case(server, admin):
    invite_user(server, admin, "R&D/José?", ["CORP\\Jose"])
    path = f"/api/v1/people/{quote('r&d/josé?', safe='')}"
    assert admin.post(f"{path}/aliases", json={"alias": "jose"}).is_success
    assert admin.delete(f"{path}/aliases", params={"alias": "corp\\jose"}).is_success
    assert admin.get("/api/v1/people/JOSE").json()["aliases"] == ["jose"]


def test_post_link_replaces_link(server, admin, invited_user):
    old_client, path = invited_user
    new_client = create_link_client(server, admin.post(f"{path}/link").json()["link"])
    assert old_client.get("/api/v1/enrolment").status_code == 401
    assert new_client.get("/api/v1/enrolment").status_code == 200


def test_post_top_up_rejects_zero_count(admin, invited_user):
    _, path = invited_user
    assert admin.post(f"{path}/top-up", json={"count": 0}).status_code == 422


def test_post_rollback_returns_retracted_count(admin, invited_user):
    _, path = invited_user
    assert admin.post(f"{path}/rollback").json() == {"forgotten": 0}


def test_post_exempt_declines_consent(admin, invited_user):
    enrollee, path = invited_user
    assert admin.post(f"{path}/exempt").is_success
    assert enrollee.get("/api/v1/enrolment").json()["consent"] == "declined"


def test_get_connection_check_lists_causes_with_remedies(server, admin):
    agent = server.api("agent")
    bodies = [build_login_body(IMPOSTORS[1], n) for n in range(2)]
    for body in [*bodies, build_login_body(ENROLLED[2], keys=None, problem="pasted")]:
        agent.post("/api/v1/attempts", json=body)
    result = admin.get("/api/v1/connection-check").json()
    causes = [(cause["reason"], cause["count"]) for cause in result["causes"]]
    assert causes == [("unknown_user", 2), ("pasted", 1)]
    assert "alias" in result["causes"][0]["remedy"]
    assert [login["user"] for login in result["unscored"]] == [ENROLLED[2].name, None, None]


def test_get_people_paginates_in_name_order(admin):
    full_page = admin.get("/api/v1/people").json()
    first = admin.get("/api/v1/people", params={"limit": 4}).json()
    rest = admin.get("/api/v1/people", params={"cursor": first["next"]}).json()

    names = [person["name"] for person in full_page["items"]]
    assert names == sorted(names, key=str.casefold)
    assert {each.name for each in ENROLLED} <= set(names)
    assert (len(first["items"]), rest["next"]) == (4, None)
    assert first["items"] + rest["items"] == full_page["items"]
