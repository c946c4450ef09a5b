"""Single sign-on in a browser, against the `oidc-provider` package."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import Role
from keyatlas.features.auth.oidc import discover_provider
from keyatlas.features.auth.service.accounts import (
    create_account,
    create_account_link,
    list_accounts,
)
from tests.support.browser import require_program
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow

PROVIDER_DIRECTORY = Path(__file__).parents[3] / "support" / "oidc_provider"
# A protected path that loads faster than a dashboard page.
QUEUE_PATH = "/api/v1/queue"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("sso") / "home").serve() as running:
        yield running


@pytest.fixture(scope="module")
def issuer(server):
    command = [require_program("node"), "provider.js", f"{server.url}/sign-in/sso/callback"]
    with subprocess.Popen(
        command, cwd=PROVIDER_DIRECTORY, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("http")).strip()
            groups = ["--admin-group", "security-leads", "--analyst-group", "security"]
            server.deployment.run(
                "sso", "set", url, "--client-id", "keyatlas", *groups, input="client-secret\n"
            )
            yield url
        finally:
            process.kill()


@pytest.fixture
def sign_in(server, issuer, browser):
    @contextmanager
    def open_signed_in_page(login, groups=("security",), path=QUEUE_PATH, **control):
        httpx.post(
            f"{issuer}/control", json={"groups": {login: groups}, **control}, trust_env=False
        )
        with server.page(browser, f"/sign-in?next={path}", role=None) as page:
            page.get_by_role("link", name="single sign-on").click()
            page.get_by_label("Login").fill(login)
            page.get_by_role("button", name="Continue").click()
            page.wait_for_url(f"{server.url}/**")
            yield page

    return open_signed_in_page


def get_roles(server):
    return {account.name: account.role for account in server.deployment.call(list_accounts)}


def test_sso_creates_account_with_role_of_group_and_opens_requested_page(server, sign_in):
    with sign_in("lead-1", ["other", "security", "security-leads"], "/settings") as page:
        expect(page.get_by_role("heading", name="Settings")).to_be_visible()
    assert get_roles(server)["lead-1"] == "admin"


@pytest.mark.parametrize(
    ("control", "message"),
    [
        ({"claims": {"iss": "https://other.example"}}, "'iss'"),
        ({"claims": {"aud": "other-client"}}, "'aud'"),
        ({"claims": {"nonce": "other"}}, "'nonce'"),
        ({"claims": {"exp": 1_000_000}}, "expired"),
        ({"signWithOtherKey": True}, "bad_signature"),
    ],
)
def test_sso_rejects_invalid_id_token(server, sign_in, control, message):
    with sign_in("forged", **control) as page:
        expect(page.get_by_role("alert")).to_contain_text(message)
        assert page.request.get(QUEUE_PATH).status == 401
    assert "forged" not in get_roles(server)


def test_sso_rejects_wrong_state(server, issuer, browser):
    with server.page(browser, "/sign-in/sso", role=None) as page:
        page.goto("/sign-in/sso/callback?code=any&state=other")
        expect(page.get_by_role("alert")).to_contain_text("state does not match")


def test_sso_accepts_rotated_key(sign_in):
    for control in ({}, {"rotateKey": True}):
        with sign_in("analyst-1", **control) as page:
            assert page.request.get(QUEUE_PATH).ok


def test_sso_follows_changed_group(server, sign_in):
    for group, role in (("security-leads", "admin"), ("security", "analyst")):
        with sign_in("mover", [group]):
            assert get_roles(server)["mover"] == role


def test_sso_refuses_removed_group_and_ends_earlier_sign_ins(sign_in):
    with sign_in("removed") as earlier_page, sign_in("removed", []) as page:
        expect(page.get_by_role("alert")).to_contain_text("no group that has access")
        assert earlier_page.request.get(QUEUE_PATH).status == 401


def test_sso_does_not_take_over_local_account_of_same_name(server, sign_in):
    server.deployment.call(create_account, "emergency", Role.ADMIN)
    with sign_in("emergency") as page:
        expect(page.get_by_role("alert")).to_contain_text("already an account")
        assert page.request.get(QUEUE_PATH).status == 401


def test_sso_account_cannot_be_given_password(server, sign_in):
    with sign_in("analyst-2"), pytest.raises(ConflictError, match="single sign-on"):
        server.deployment.call(create_account_link, "analyst-2")


def test_local_account_works_while_sso_is_on(server, issuer):
    assert server.client(cookies=server.cookies("admin")).get(QUEUE_PATH).is_success


def test_sso_show_omits_client_secret(server, issuer):
    output = server.deployment.run("sso", "show").stdout
    assert issuer in output
    assert "client-secret" not in output + server.output


def test_discover_provider_rejects_other_issuer(issuer):
    with pytest.raises(InvalidInputError, match="issuer is"):
        discover_provider(f"{issuer}/")


def test_discover_provider_rejects_cleartext_url():
    with pytest.raises(InvalidInputError, match="https://"):
        discover_provider("http://provider.invalid")
