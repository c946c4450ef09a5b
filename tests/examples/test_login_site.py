import json
import re
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect

from keyatlas.features.policy.service import set_policy
from tests.capture.agent.live_server import InvitedUser, wait_for_stored_logins
from tests.capture.fake_server import TOKEN
from tests.examples.site import REAL_PASSWORD, run_example_site
from tests.support.typing_replay import ChromiumKeyboard, generate_quick_keys
from tests.support.typists import ENROLLED, build_typical_body

pytestmark = pytest.mark.slow


ENFORCED_APPLICATION = "enforced"


@pytest.fixture(scope="module", autouse=True)
def enforcing_policy(server):
    server.deployment.call(set_policy, ENFORCED_APPLICATION, mode="enforce", rules={})


@pytest.fixture
def open_form(server):
    """A function that loads the login form, and returns a function that submits it."""
    with ExitStack() as stack:

        def open_form(user, *, enforce=False, backend=None):
            url, token = (
                (backend.url, TOKEN)
                if backend
                else (server.url, server.deployment.create_token("agent"))
            )
            application = ENFORCED_APPLICATION if enforce else "monitored"
            site_url = stack.enter_context(run_example_site(url, token, user, application))
            site = stack.enter_context(httpx.Client(base_url=site_url, trust_env=False, timeout=60))
            session = re.search(r'name="session" value="(.+?)"', site.get("/").text)[1]
            form_fields = {"session": session, "name": user, "password": REAL_PASSWORD}
            return lambda keyatlas, **changes: site.post(
                "/", data=form_fields | {"keyatlas": keyatlas} | changes
            )

        yield open_form


def build_hidden_field(keys_ms=None, **extra_fields):
    return json.dumps(
        {"keys": keys_ms or generate_quick_keys(11), "device": "browser-1", **extra_fields}
    )


def test_site_accepts_retyped_phrase_after_autofill(server, browser):
    genuine_user, token = ENROLLED[0], server.deployment.create_token("agent")
    with (
        run_example_site(server.url, token, genuine_user.name, ENFORCED_APPLICATION) as url,
        browser.new_page() as page,
    ):
        page.goto(url)
        page.get_by_label("Name").fill(genuine_user.name)
        page.get_by_label("Password").fill(REAL_PASSWORD)
        page.fill("#phrase", ".tie5Roanl")
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("once more")
        page.wait_for_load_state()
        expect(page.locator("#phrase")).to_be_focused()
        assert token not in page.content()
        ChromiumKeyboard(page).type(".tie5Roanl", build_typical_body(genuine_user)["keys"][:-1])
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_have_text(f"Welcome, {genuine_user.name}.")

    first, second = wait_for_stored_logins(server.api(), genuine_user.name, 2)
    assert (first["verdict"], first["reasons"], first["keys"]) == ("unscored", ["autofilled"], None)
    assert (second["verdict"], second["reasons"]) == ("accepted", ["without_return"])
    assert (first["session"], first["device"]) == (second["session"], second["device"])
    assert (second["source"], second["application"]) == ("127.0.0.1", ENFORCED_APPLICATION)


@pytest.mark.parametrize(("enforce", "genuine_user"), [(False, ENROLLED[1]), (True, ENROLLED[2])])
def test_site_rejects_flagged_login_only_when_enforcing(open_form, server, enforce, genuine_user):
    slow_ms = [
        [12 * press, 12 * press + 15 * (up - press)] for press, up in generate_quick_keys(11)
    ]

    response = open_form(genuine_user.name, enforce=enforce)(build_hidden_field(slow_ms))

    assert wait_for_stored_logins(server.api(), genuine_user.name, 1)[0]["verdict"] == "flagged"
    assert response.status_code == (403 if enforce else 200)


def test_enforcing_site_admits_exempt_user(open_form, server):
    exempt_user = InvitedUser(server).set_consent(given=False)

    assert "Welcome" in open_form(exempt_user.name, enforce=True)(build_hidden_field()).text


def test_enforcing_site_rejects_unknown_user(open_form):
    submit = open_form("nobody", enforce=True)

    assert [submit(build_hidden_field()).status_code for _ in range(3)] == [200, 200, 403]


def test_site_reports_invalid_hidden_field_as_missing(open_form, server):
    invited_user = InvitedUser(server).set_consent()
    fields = ['{"device": "x"}', '{"keys": [[9, 1]]}', '{"problem": "unknown"}']

    assert all("Welcome" in open_form(invited_user.name)(field).text for field in fields)
    assert {tuple(login["reasons"]) for login in invited_user.wait_for_logins(len(fields))} == {
        ("missing",)
    }


def test_enforcing_site_rejects_missing_hidden_field(open_form, server):
    invited_user = InvitedUser(server).set_consent()

    assert "Welcome" not in open_form(invited_user.name, enforce=True)("").text


def test_site_ignores_user_in_hidden_field(open_form, server):
    user, other_user = InvitedUser(server).set_consent(), InvitedUser(server).set_consent()

    open_form(user.name, enforce=False)(build_hidden_field(user=other_user.name))

    assert (len(user.wait_for_logins(1)), other_user.wait_for_logins(0)) == (1, [])


def test_site_stores_duplicate_submission_once(open_form, server):
    user = InvitedUser(server).set_consent()
    submit, field = open_form(user.name, enforce=True), build_hidden_field()

    assert [submit(field).status_code for _ in range(2)] == [200, 200]
    assert len(user.wait_for_logins(1)) == 1


def test_site_submits_attempt_only_with_real_password(open_form, server):
    invited_user = InvitedUser(server).set_consent()
    submit = open_form(invited_user.name, enforce=False)

    assert submit(build_hidden_field(), password="wrong").status_code == 401
    assert submit(build_hidden_field()).status_code == 200
    assert submit(build_hidden_field(), password="").status_code == 400
    assert len(invited_user.wait_for_logins(1)) == 1


@pytest.mark.parametrize(
    ("action", "verdicts", "expected_text"),
    [
        ("step_up", ["uncertain", "accepted"], "Welcome"),
        ("step_up", ["uncertain"] * 3, "another factor"),
        ("step_up", ["unscored unreliable_clock", "accepted"], "Welcome"),
        ("deny", ["uncertain"], "could not confirm"),
        ("allow", ["uncertain"] * 3, "Welcome"),
    ],
)
def test_site_retries_uncertain_login_in_same_session(
    open_form, fake_server, action, verdicts, expected_text
):
    fake_server.verdicts, fake_server.failure_action = list(verdicts), action
    submit = open_form("s002", backend=fake_server)

    *earlier, last = [submit(build_hidden_field()).text for _ in verdicts]

    assert all("once more" in page for page in earlier)
    assert expected_text in last
    assert len({attempt["session"] for attempt in fake_server.attempts}) == 1


def test_site_asks_for_another_factor_during_outage(open_form, fake_server):
    fake_server.failure = "down"

    assert "another factor" in open_form("s002", backend=fake_server)("").text


def test_enforcing_site_asks_for_another_factor_while_withdrawal_is_pending(open_form, server):
    invited_user = InvitedUser(server).set_consent().set_consent(given=False)
    submit = open_form(invited_user.name, enforce=True)

    *_, response = [submit(build_hidden_field()) for _ in range(3)]

    assert response.status_code == 403
    assert "another factor" in response.text
