"""SCIM over HTTP: conformance, and the requests that Entra ID and Okta send."""

from uuid import uuid4

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server

from keyatlas.features.verification.service.logins import read_login
from tests.support.typists import ENROLLED, build_typical_body

USER_SCHEMA = "urn:ietf:params:scim:schemas:core:2.0:User"
ENTERPRISE_SCHEMA = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
PATCH_SCHEMA = "urn:ietf:params:scim:api:messages:2.0:PatchOp"


@pytest.fixture(scope="module")
def scim(server):
    headers = {
        "Authorization": f"Bearer {server.deployment.create_token('directory')}",
        "Content-Type": "application/scim+json",
    }
    base_url = f"{server.url}/api/v1/scim/v2"
    with httpx2.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False) as client:
        yield client


def create_user(scim, **attributes):
    body = {"schemas": [USER_SCHEMA], "userName": uuid4().hex, "active": True, **attributes}
    return scim.post("/Users", json=body).raise_for_status().json()


def find_users(scim, condition):
    return scim.get("/Users", params={"filter": condition}).raise_for_status().json()["Resources"]


def patch_user(scim, user, *operations):
    body = {"schemas": [PATCH_SCHEMA], "Operations": operations}
    response = scim.patch(f"/Users/{user['id']}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def submit_login(server, typist, **fields):
    body = build_typical_body(typist, **fields)
    server.api().post("/api/v1/attempts", json=body).raise_for_status()
    return server.deployment.call(read_login, body["id"])


def test_scim_tester_finds_no_fault(scim):
    results = check_server(SyncSCIMClient(scim), seed=0)
    faulty = (Status.ERROR, Status.CRITICAL, Status.DEVIATION)
    assert [(each.title, each.reason) for each in results if each.status in faulty] == []
    assert sum(each.status == Status.SUCCESS for each in results) > 20


def test_create_ignores_attributes_that_are_not_needed(scim):
    user = create_user(
        scim,
        schemas=[USER_SCHEMA, ENTERPRISE_SCHEMA],
        meta={"resourceType": "User"},
        name={"givenName": "Given"},
        password="never-stored",
        roles=[],
        groups=[],
        **{ENTERPRISE_SCHEMA: {"department": "Sales"}},
    )
    assert set(user) == {"schemas", "id", "meta", "userName", "active"}


def test_patch_applies_entra_id_dialect(scim):
    user = patch_user(
        scim,
        create_user(scim),
        {"op": "Add", "path": 'emails[type eq "work"].value', "value": "a@example.org"},
        {"op": "Replace", "path": "name.familyName", "value": "Family"},
        {"op": "Add", "path": f"{ENTERPRISE_SCHEMA}:department", "value": "Sales"},
        {"op": "Replace", "path": "active", "value": "False"},
    )
    assert (user["emails"][0]["value"], user["active"]) == ("a@example.org", False)


def test_patch_applies_entra_id_operation_without_path(scim):
    value = {
        "name.givenName": "Given",
        f"{ENTERPRISE_SCHEMA}:department": "Sales",
        "externalId": "x",
    }
    assert (
        patch_user(scim, create_user(scim), {"op": "replace", "value": value})["externalId"] == "x"
    )


def test_okta_deactivation_suspends_user_at_once(server, scim):
    [user] = find_users(scim, f'userName eq "{ENROLLED[0].name.upper()}"')
    patch_user(scim, user, {"op": "replace", "value": {"active": False}})
    assert submit_login(server, ENROLLED[0]).reasons == ["suspended"]


def test_rename_by_put_keeps_profile(server, scim):
    [user] = find_users(scim, f'userName eq "{ENROLLED[1].name}"')
    scim.put(f"/Users/{user['id']}", json=user | {"userName": "new-name"}).raise_for_status()
    login = submit_login(server, ENROLLED[1], user="new-name")
    assert (login.user, login.verdict) == ("new-name", "accepted")


def test_reused_name_does_not_inherit_deleted_users_profile(server, scim):
    [user] = find_users(scim, f'userName eq "{ENROLLED[2].name}"')
    scim.delete(f"/Users/{user['id']}").raise_for_status()
    assert create_user(scim, userName=ENROLLED[2].name)["id"] != user["id"]
    assert submit_login(server, ENROLLED[2]).verdict == "unscored"


def test_deleted_user_is_restored_by_same_name_and_external_id(scim):
    user = create_user(scim, externalId="e-1")
    scim.delete(f"/Users/{user['id']}").raise_for_status()
    assert find_users(scim, 'externalId eq "e-1"') == []
    assert create_user(scim, userName=user["userName"], externalId="e-1")["id"] == user["id"]


def test_search_applies_general_filter(scim):
    user = create_user(scim, emails=[{"type": "work", "value": "found@example.org"}])
    assert find_users(scim, 'emails[type eq "work" and value sw "found@"]') == [user]


def test_search_pages_from_start_index(scim):
    first_two = scim.get("/Users", params={"count": 2}).json()
    second = scim.get("/Users", params={"startIndex": 2, "count": 1}).json()
    assert second["Resources"] == first_two["Resources"][1:]
    assert second["totalResults"] >= len(ENROLLED) - 1


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("POST", "/Users", {"json": {"userName": ENROLLED[3].name}}, 409),
        ("POST", "/Users", {"json": {"active": True}}, 400),
        ("POST", "/Users", {"json": {"userName": "a\0b"}}, 400),
        ("POST", "/Users", {"content": b"{"}, 400),
        ("GET", "/Users", {"params": {"filter": "userName is"}}, 400),
        ("GET", "/Users/unknown", {}, 404),
        ("GET", "/Groups", {}, 404),
    ],
)
def test_invalid_request_gets_scim_error(scim, method, path, options, status):
    response = scim.request(method, path, **options)
    assert (response.status_code, response.json()["status"]) == (status, str(status))
