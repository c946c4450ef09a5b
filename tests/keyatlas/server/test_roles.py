"""Every route against every role and an anonymous client. A new route fails until it is listed."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from dashboard.navigation import PAGES
from keyatlas.core.permissions import Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.accounts import ACCOUNT_ROLES
from keyatlas.features.auth.service.tokens import TOKEN_ROLES
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.server.api import create_app
from tests.support.enrolment import build_repetition_body, parse_link_secret
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body

ADMIN = {"admin"}
ANALYSTS = {"admin", "analyst"}
STAFF = {"admin", "analyst", "auditor"}
APPLICATIONS = {"admin", "application"}
SENDERS = {"admin", "analyst", "agent", "application"}
WATCHERS = {*STAFF, "wall"}
PROVISIONERS = {"admin", "directory"}
ENROLLEE = {"enrollee"}

SELECTION = {"attempts": [1]}
# Who may call each route under /api/v1, and a request that gets as far as the check of the role.
API = {
    "POST /attempts": (SENDERS, {"json": build_login_body(ENROLLED[0])}),
    "GET /attempts": STAFF,
    "GET /attempts/{id}": STAFF,
    "GET /password": STAFF | SENDERS | ENROLLEE,
    "POST /heartbeats": (SENDERS, {"json": {"device": "desk"}}),
    "POST /confirmations": (APPLICATIONS, {"json": {"attempt_id": "1"}}),
    "GET /notice": APPLICATIONS,
    "POST /consents": (APPLICATIONS, {"json": {"user": "consenting", "given": True}}),
    "GET /enrolment": ENROLLEE,
    "POST /enrolment/consent": (ENROLLEE, {"json": {"given": True}}),
    "POST /enrolment/attempts": (ENROLLEE, {"json": build_repetition_body(IMPOSTORS[0], 0)}),
    "POST /enrolment/devices": (ENROLLEE, {"json": {"device": "laptop"}}),
    "GET /enrolment/map": ENROLLEE,
    "GET /enrolment/data": ENROLLEE,
    "GET /people": STAFF,
    "POST /invitations": (ADMIN, {"json": {"people": [{"name": "invited"}]}}),
    "GET /connection-check": STAFF,
    "GET /people/{name}": STAFF,
    "PATCH /people/{name}": (ANALYSTS, {"json": {"frozen": True}}),
    "POST /people/{name}/link": ADMIN,
    "DELETE /people/{name}/link": ADMIN,
    "POST /people/{name}/aliases": (ADMIN, {"json": {"alias": "other"}}),
    "DELETE /people/{name}/aliases": (ADMIN, {"params": {"alias": "other"}}),
    "POST /people/{name}/top-up": ADMIN,
    "DELETE /people/{name}/sittings/{number}": ADMIN,
    "POST /people/{name}/rollback": ANALYSTS,
    "POST /people/{name}/reset": ADMIN,
    "POST /people/{name}/exempt": ADMIN,
    "GET /withdrawals": STAFF,
    "POST /withdrawals/{name}/approval": ADMIN,
    "POST /withdrawals/{name}/release": ADMIN,
    "GET /live/atlas": WATCHERS,
    "GET /live/updates": WATCHERS,
    "GET /live/summary": WATCHERS,
    "GET /live/attempts/{seq}": STAFF,
    "GET /queue": STAFF,
    "GET /sessions/{seq}": STAFF,
    "GET /incidents/{seq}": STAFF,
    "POST /reviews": (ANALYSTS, {"json": {**SELECTION, "outcome": "dismissed"}}),
    "POST /reviews/undo": (ANALYSTS, {"json": {"reviews": [1]}}),
    "GET /snoozes": STAFF,
    "POST /snoozes": (ANALYSTS, {"json": {"user": "1", "hours": 1}}),
    "DELETE /snoozes": (ANALYSTS, {"params": {"user": "1"}}),
    "GET /search": STAFF,
    "GET /case-changes": STAFF,
    "GET /threshold-preview": (STAFF, {"params": {"false_match_rate": 0.02}}),
    "GET /explore/sample": (STAFF, {"params": {"user": "1"}}),
    "GET /explore/edition": STAFF,
    "POST /explore/projections": (STAFF, {"json": SELECTION}),
    "POST /explore/risk-maps": (STAFF, {"json": {**SELECTION, "user": "1"}}),
    "POST /explore/drift-trails": (STAFF, {"json": {**SELECTION, "user": "1"}}),
    "POST /explore/exports": (STAFF, {"json": SELECTION}),
    "POST /explore/exclusions": (ADMIN, {"json": SELECTION}),
    "POST /explore/suggestions": (STAFF, {"json": SELECTION}),
    "POST /explore/confirmations": (
        ANALYSTS,
        {"json": {"sessions": [1], "outcome": "genuine", "seen_through": 1}},
    ),
    "GET /events": STAFF,
    "GET /events.jsonl": STAFF,
    "GET /metrics": WATCHERS,
    "GET /policies": STAFF,
    "PATCH /policies/{application}": (ADMIN, {"json": {}}),
    "DELETE /policies/{application}": ADMIN,
    "POST /policy-previews": (STAFF, {"json": {"application": "wiki"}}),
    "POST /challenges": (SENDERS, {"json": {"user": "1"}}),
    "GET /challenges/{id}": SENDERS,
    "GET /scim/v2/Users": PROVISIONERS,
    "POST /scim/v2/Users": (PROVISIONERS, {"json": {}}),
    "POST /scim/v2/.search": (PROVISIONERS, {"json": {}}),
    "POST /scim/v2/Users/.search": (PROVISIONERS, {"json": {}}),
    "GET /scim/v2/Users/{id}": PROVISIONERS,
    "PUT /scim/v2/Users/{id}": (PROVISIONERS, {"json": {}}),
    "PATCH /scim/v2/Users/{id}": (PROVISIONERS, {"json": {}}),
    "DELETE /scim/v2/Users/{id}": PROVISIONERS,
    "GET /scim/v2/{endpoint}": PROVISIONERS,
    "GET /scim/v2/{endpoint}/{id}": PROVISIONERS,
    "GET /feeds": ADMIN,
    "POST /feeds": (ADMIN, {"json": {"kind": "file", "address": ""}}),
    "POST /feeds/{id}/test": ADMIN,
    "DELETE /feeds/{id}": ADMIN,
}
# These return no stored data, or are for signing in.
PUBLIC = {
    "GET /api/v1/health",
    "GET /api/openapi.json",
    "GET /api/docs",
    "GET /api/docs-redirect",
    "FILES /api/docs-assets",
    "FILES /assets",
    "GET /assets/plotly.min.js",
    "GET /recorder.js",
    "GET /enrol",
    "GET /wall",
    "GET /sign-in",
    "POST /sign-in",
    "GET /sign-in/password",
    "POST /sign-in/password",
    "GET /sign-in/sso",
    "GET /sign-in/sso/callback",
    "POST /sign-out",
    "GET /welcome",
    "POST /welcome",
    # These need a challenge's secret or a proxy's token: see tests/keyatlas/features/challenge.
    "GET /challenge/{secret}",
    "POST /challenge/{secret}",
    "GET /_keyatlas/auth",
    "GET /_keyatlas/auth-request",
    "GET /_keyatlas/challenge",
    "POST /_keyatlas/challenge",
    "POST /_keyatlas/consent",
    "GET /_keyatlas-step-up",
    "POST /_keyatlas-step-up",
    "GET /_keyatlas/assets/{name}",
}


def send_request(client, route):
    """Every name and number in the path is 1, which is no user's name."""
    method, path = route.split()
    options = API[route][1] if isinstance(API[route], tuple) else {}
    return client.request(method, "/api/v1" + re.sub(r"\{\w+\}", "1", path), **options)


def get_expected_roles(route):
    return API[route][0] if isinstance(API[route], tuple) else API[route]


@pytest.fixture(scope="module")
def callers(server):
    """Each role by its token, and those with accounts by their cookie too."""
    [invitation] = server.deployment.call(invite_users, [Invitee("enrolling")])
    enrollee = server.client(
        headers={"Authorization": f"Bearer {parse_link_secret(invitation.path)}"}
    )
    enrollee.post("/api/v1/enrolment/consent", json={"given": True}).raise_for_status()
    clients = {(role, "token"): server.api(role) for role in TOKEN_ROLES}
    for role in ACCOUNT_ROLES:
        headers = {"Origin": server.url}
        clients[role, "cookie"] = server.client(cookies=server.cookies(role), headers=headers)
    return {**clients, (Role.ENROLLEE, "link"): enrollee}


def test_table_lists_every_route_and_role(callers):
    routes = {
        f"{method} {route.path.replace(':path', '')}"
        for route in iter_route_contexts(create_app().routes)
        for method in (route.methods or {"FILES"}) - {"HEAD"}
    }
    assert routes == PUBLIC | {route.replace(" ", " /api/v1") for route in API}
    assert {role for role, _ in callers} == set(Role) - {Role.OWNER}


@pytest.mark.parametrize("route", API)
def test_route_admits_only_its_roles(server, callers, route):
    for (role, credential), client in callers.items():
        response = send_request(client, route)
        if role in get_expected_roles(route):
            assert response.status_code < 500, (role, credential, response.text)
            assert response.status_code not in (401, 403, 405), (role, credential, response.text)
        else:
            assert response.status_code == 403, (role, credential, response.text)


def test_routes_reject_invalid_credentials(server):
    [cookie] = server.cookies("admin").values()
    clients = [
        server.client(),
        server.client(headers={"Authorization": "Bearer ka_wrong"}),
        server.client(headers={"Authorization": f"Bearer {cookie}"}),
        server.client(cookies={f"keyatlas_{server.port}": server.deployment.create_token("admin")}),
    ]
    assert {send_request(client, route).status_code for client in clients for route in API} == {401}


def test_public_routes_reveal_no_user_name(server):
    client = server.client()
    for route in PUBLIC:
        method, path = route.split()
        if method != "FILES":
            response = client.request(method, path)
            assert response.status_code < 500
            assert ENROLLED[0].name not in response.text


def test_pages_redirect_anonymous_client_to_sign_in(server):
    client = server.client()
    assert client.get("/live").headers["location"] == "/"
    for path in ("", *(page.url_path for page in PAGES[1:])):
        assert client.get(f"/{path}").headers["location"] == f"/sign-in?next=%2F{path}"


def test_streamlit_endpoints_reject_anonymous_client(server):
    client = server.client()
    for path in ("/media/any.zip", "/_stcore/host-config", "/_stcore/upload_file/a/b"):
        assert client.get(path).status_code == 401


def test_auditor_changes_nothing_through_any_route(server):
    auditor = server.client(
        cookies=server.cookies("auditor", "busy"), headers={"Origin": server.url}
    )
    signed_in = server.deployment.call(search_trail, by="busy")
    for route in API:
        send_request(auditor, route)
    records = server.deployment.call(search_trail, by="busy")
    assert {entry.kind for entry in records if entry not in signed_in} <= {"export", "access"}
    assert server.deployment.call(verify_trail).problems == ()
