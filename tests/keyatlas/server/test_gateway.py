"""Host, Origin, cookies, sign-in and tokens, against servers on this machine's loopback address."""

import re
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from keyatlas.core.errors import KeyatlasError
from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.permissions import Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.auth.service.accounts import (
    create_account_link,
    remove_account,
    set_account_role,
)
from keyatlas.features.auth.service.tokens import list_tokens
from keyatlas.features.auth.sign_in import MAX_FAILURES_PER_NAME
from tests.support import deployment as support
from tests.support.deployment import ACCOUNT_PASSWORD, Deployment, wait_until
from tests.support.records import find_files_containing
from tests.support.tls import create_certificate

PROXIED_NAME = "keyatlas.example.org"
STAFF_ONLY = "/api/v1/attempts"
NEW_PASSWORD = "another long password"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("gateway") / "home")
    with deployment.serve("--behind-tls-proxy", "--allow-host", PROXIED_NAME) as running:
        yield running


def sign_in(server, name, password=ACCOUNT_PASSWORD, headers=None, **form):
    form = {"name": name, "password": password, **form}
    return server.client(headers=headers).post("/sign-in", data=form)


def get_status_code(server, cookies, path=STAFF_ONLY):
    return server.client(cookies=dict(cookies)).get(path).status_code


def test_sign_in_redirects_to_requested_page(server):
    server.cookies("analyst", "regular")
    response = sign_in(server, " REGULAR ", next="/audit?attempt=1")
    assert response.headers["location"] == "/audit?attempt=1"
    assert get_status_code(server, response.cookies, "/audit") == 200


def test_sign_out_ends_session(server):
    server.cookies("analyst", "regular")
    response = sign_in(server, "regular")
    assert get_status_code(server, response.cookies) == 200
    server.client(cookies=dict(response.cookies)).post("/sign-out")
    assert get_status_code(server, response.cookies) == 401
    actions = [e.details["action"] for e in server.deployment.call(search_trail, by="regular")]
    assert actions[:2] == ["signed out", "signed in"]


@pytest.mark.parametrize("external_url", ["//example.org", "/\\example.org", "https://example.org"])
def test_sign_in_ignores_external_next(server, external_url):
    server.cookies("analyst")
    assert sign_in(server, "the-analyst", next=external_url).headers["location"] == "/"


def test_sign_in_response_is_same_for_wrong_name_and_password(server):
    server.cookies("analyst")
    wrong = [sign_in(server, "qzx typed here"), sign_in(server, "the-analyst", "qzx wrong one")]
    assert [response.status_code for response in wrong] == [401, 401]
    assert wrong[0].text.replace("qzx typed here", "the-analyst") == wrong[1].text


def test_sign_in_stores_no_secret_or_unknown_name(server):
    server.cookies("analyst")
    sign_in(server, "qzx typed here")
    sign_in(server, "the-analyst", "qzx wrong one")
    secrets = [ACCOUNT_PASSWORD, *server.cookies("analyst").values(), "qzx typed", "qzx wrong"]
    assert find_files_containing(server.deployment.path, *secrets) == []
    assert find_files_containing(server.deployment.path, "$argon2id$")


def test_sign_in_rate_limit_counts_parallel_guesses(server):
    server.cookies("auditor", "guessed")
    with ThreadPoolExecutor(8) as pool:
        guesses = list(pool.map(lambda n: sign_in(server, "guessed", f"guess {n}"), range(8)))
    assert [guess.status_code for guess in guesses].count(401) == MAX_FAILURES_PER_NAME
    assert sign_in(server, "guessed", headers={"X-Forwarded-For": "192.0.2.5"}).status_code == 429


def test_account_link_resets_password_and_rate_limit(server):
    earlier = server.cookies("auditor", "locked")
    headers = {"X-Forwarded-For": "192.0.2.6"}
    for _ in range(MAX_FAILURES_PER_NAME):
        sign_in(server, "locked", "wrong guess", headers)
    assert sign_in(server, "locked").status_code == 429
    replaced, link = (
        httpx.URL(server.deployment.call(create_account_link, "locked")) for _ in range(2)
    )
    assert server.client().get(str(replaced)).status_code == 401

    def submit_password(password):
        form = {"code": link.params["code"], "password": password}
        return server.client().post(link.path, data=form).status_code

    assert server.client().get(str(link)).status_code == 200
    assert [submit_password("short"), submit_password("a" * 20), submit_password(NEW_PASSWORD)] == [
        422,
        422,
        303,
    ]
    assert submit_password(NEW_PASSWORD + "!") == get_status_code(server, earlier) == 401
    assert sign_in(server, "locked", NEW_PASSWORD).status_code == 303


def test_password_change_requires_current_password(server):
    earlier = server.cookies("auditor", "changing")
    form = {"name": "changing", "new_password": NEW_PASSWORD}
    for current_password, status in (("not the password", 401), (ACCOUNT_PASSWORD, 303)):
        response = server.client().post(
            "/sign-in/password", data={**form, "password": current_password}
        )
        assert response.status_code == status
    assert (get_status_code(server, earlier), get_status_code(server, response.cookies)) == (
        401,
        200,
    )
    assert sign_in(server, "changing").status_code == 401


def test_role_change_applies_to_open_session(server):
    cookies = server.cookies("admin", "demoted")
    assert get_status_code(server, cookies, "/api/v1/feeds") == 200
    server.deployment.call(set_account_role, "demoted", Role.AUDITOR)
    assert get_status_code(server, cookies, "/api/v1/feeds") == 403


def test_account_removal_ends_open_session(server):
    cookies = server.cookies("admin", "removed")
    server.deployment.call(remove_account, "removed")
    assert get_status_code(server, cookies) == sign_in(server, "removed").status_code == 401


def test_revoked_token_is_rejected(server):
    run = server.deployment.run
    secret = run("token", "create", "--role", "auditor", "--label", "siem").stdout.strip()
    client = server.client(headers={"Authorization": f"Bearer {secret}"})
    assert client.get(STAFF_ONLY).status_code == 200
    run("token", "revoke", server.deployment.call(list_tokens)[-1].id)
    assert client.get(STAFF_ONLY).status_code == 401
    listed = run("token", "list").stdout
    assert re.search(r"auditor +siem .* revoked", listed)
    assert secret not in listed and find_files_containing(server.deployment.path, secret) == []


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]", 200),
        (PROXIED_NAME.upper(), 200),
        ("rebound.example.org", 400),
        ("127.0.0.1.example.org", 400),
        ("example.org@127.0.0.1", 400),
        ("192.0.2.1", 400),
    ],
)
def test_gateway_accepts_only_known_hosts(server, host, status):
    for path in ("/api/v1/health", "/sign-in", "/_stcore/health"):
        assert server.client().get(path, headers={"Host": host}).status_code == status


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:1"])
def test_gateway_rejects_foreign_origin(server, origin):
    client = server.client(cookies=server.cookies(), headers={"Origin": origin})
    assert client.get(STAFF_ONLY).status_code == client.post("/sign-out").status_code == 403
    assert sign_in(server, "the-admin", headers={"Origin": origin}).status_code == 403


def test_cookie_post_requires_own_origin(server):
    client, heartbeat = server.client(cookies=server.cookies()), {"json": {"device": "desk"}}
    assert client.post("/api/v1/heartbeats", **heartbeat).status_code == 401
    assert client.post("/api/v1/heartbeats", **heartbeat, headers={"Origin": server.url}).is_success


def test_websocket_requires_sign_in_and_own_origin(server):
    [(name, value)] = server.cookies().items()

    def can_connect(cookie, origin, path="/_stcore/stream"):
        address, headers = f"ws://127.0.0.1:{server.port}{path}", {"Cookie": f"{name}={cookie}"}
        try:
            with connect(address, origin=origin, additional_headers=headers, proxy=None):
                return True
        except InvalidStatus as error:
            assert error.response.status_code == 403
            return False

    assert can_connect(value, server.url)
    assert not can_connect("wrong", server.url)
    assert not can_connect(value, "https://example.org")
    assert not can_connect(value, server.url, "/assets/base.css")


def test_proxied_sign_in_sets_secure_cookie(server):
    server.cookies("admin")
    forwarded = {"Host": PROXIED_NAME, "X-Forwarded-For": "192.0.2.44"}
    cookie = sign_in(server, "the-admin", headers=forwarded).headers["set-cookie"].lower()
    assert {"secure", "httponly", "samesite=lax", "max-age=43200"} <= set(cookie.split("; "))


def test_proxied_sign_in_records_forwarded_address(server):
    server.cookies("admin")
    sign_in(server, "the-admin", headers={"Host": PROXIED_NAME, "X-Forwarded-For": "192.0.2.44"})
    [record] = server.deployment.call(search_trail, kinds=("sign_in",), limit=1)
    assert record.details["address"] == "192.0.2.44"


@pytest.mark.parametrize(("scheme", "status"), [("http", 403), ("https", 303)])
def test_proxied_sign_in_requires_https_origin(server, scheme, status):
    server.cookies("admin")
    headers = {"Host": PROXIED_NAME, "Origin": f"{scheme}://{PROXIED_NAME}"}
    assert sign_in(server, "the-admin", headers=headers).status_code == status


def test_idle_connection_outlasts_client_keep_alive(server):
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        for idle_s in (0, httpx.Limits().keepalive_expiry + 0.5):
            time.sleep(idle_s)
            connection.request("GET", "/api/v1/health")
            assert connection.getresponse().read()


def test_responses_forbid_framing_and_caching(server):
    client = server.client(cookies=server.cookies())
    for path in ("/", "/sign-in", STAFF_ONLY):
        assert "frame-ancestors 'none'" in client.get(path).headers["content-security-policy"]
    assert client.get(STAFF_ONLY).headers["cache-control"] == "no-store"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.org"])
def test_listen_config_requires_tls_beyond_loopback(host, tmp_path):
    with pytest.raises(KeyatlasError, match="--behind-tls-proxy"):
        ListenConfig(host)
    assert not ListenConfig(host, behind_tls_proxy=True).is_loopback_only
    assert ListenConfig(host, tls_cert=tmp_path, tls_key=tmp_path).url.startswith("https://")


@pytest.mark.slow
def test_first_start_over_tls_prints_single_use_link(empty_deployment, tmp_path, monkeypatch):
    cert, key = create_certificate(tmp_path)
    tls_context, plain_client = ssl.create_default_context(cafile=cert), support.Server.client

    def create_tls_client(server, **options):
        server.url = f"https://127.0.0.1:{server.port}"
        return plain_client(server, verify=tls_context, **options)

    monkeypatch.setattr(support.Server, "client", create_tls_client)
    with empty_deployment.serve("--tls-cert", cert, "--tls-key", key) as server:
        code = wait_until(lambda: re.search(rf"{server.url}/welcome\?code=(\S+)", server.output))[1]
        assert sign_in(server, "admin", "admin").status_code == 401
        client, form = server.client(), {"code": code, "password": ACCOUNT_PASSWORD}
        response = client.post("/welcome", data={**form, "name": "first"})
        assert "; Secure" in response.headers["set-cookie"]
        assert client.get("/api/v1/feeds").status_code == 200
        assert server.client().post("/welcome", data={**form, "name": "second"}).status_code == 401
        with pytest.raises(httpx.TransportError, match=r"disconnected|reset"):
            client.get(f"http://127.0.0.1:{server.port}/api/v1/health")


def test_live_path_redirects_to_root(server):
    assert server.client().get("/live?a=1").headers["location"] == "/?a=1"
