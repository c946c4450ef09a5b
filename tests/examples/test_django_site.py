"""The Django example, run by Django's own commands against a real server."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from keyatlas.features.policy.service import set_policy
from model.enrolment import MIN_SCORED_ATTEMPTS
from tests.capture.agent.live_server import wait_for_stored_logins
from tests.support.deployment import TIMEOUT_S, reserve_port, wait_until
from tests.support.typing_replay import ChromiumKeyboard
from tests.support.typists import IMPOSTORS, REPETITIONS, build_typical_body

ROOT = Path(__file__).parents[2]
PASSWORD = "own-secret"
USERS = ("enrolling", "declining", "mistaken", "wrong-password", "expired")
SET_UP_SCRIPT = f"""
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.management import call_command
call_command("migrate")
password = make_password({PASSWORD!r})
for name in {USERS!r}:
    User.objects.create(username=name, email=name + "@example.org", password=password)
"""


class DjangoSite:
    def __init__(self, port, log_path):
        self.port, self.url, self.log_path = port, f"http://127.0.0.1:{port}", log_path

    def is_listening(self):
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", self.port)) == 0

    def read_latest_code(self):
        return re.findall(r"Your code is (\d+)", self.log_path.read_text())[-1]


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    server.deployment.call(set_policy, "django", mode="enforce", rules={})
    directory = tmp_path_factory.mktemp("django")
    site = DjangoSite(reserve_port(), directory / "output.log")
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "examples.django_site.settings",
        "DJANGO_SECRET_KEY": "a key for tests",
        "DJANGO_DATABASE": str(directory / "db.sqlite3"),
        "KEYATLAS_URL": server.url,
        "KEYATLAS_TOKEN": server.deployment.create_token("application"),
        "KEYATLAS_TIMEOUT_S": str(TIMEOUT_S),
    }
    django, options = [sys.executable, "-m", "django"], {"cwd": ROOT, "env": environment}
    subprocess.run([*django, "shell", "-c", SET_UP_SCRIPT], check=True, **options)
    command = [*django, "runserver", "--noreload", str(site.port)]
    with (
        site.log_path.open("w") as log,
        subprocess.Popen(command, stdout=log, **options) as process,
    ):
        try:
            wait_until(site.is_listening)
            yield site
        finally:
            process.terminate()


@pytest.fixture
def page(browser, site):
    with browser.new_page(base_url=site.url) as page:
        yield page


def sign_in(page, user, keys_ms=None, password=PASSWORD):
    """Submit the login form, with the password typed at `keys_ms`, or else autofilled."""
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_label("Username").fill(user)
    if keys_ms is None:
        page.get_by_label("Password").fill(password)
    else:
        page.get_by_label("Password").focus()
        ChromiumKeyboard(page).type(password, keys_ms[: len(password)])
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def enter_code(page, code):
    page.get_by_label("Code").fill(code)
    with page.expect_navigation():
        page.get_by_role("button", name="Continue").click()


def expect_heading(page, text):
    expect(page.get_by_role("heading")).to_contain_text(text)


def test_confirmed_logins_enrol_own_password(page, site, server):
    genuine_typist, impostor = IMPOSTORS[:2]
    first_ms, *enrolment_ms = genuine_typist.generate_attempts(REPETITIONS, MIN_SCORED_ATTEMPTS + 1)
    sign_in(page, "enrolling", first_ms)
    enter_code(page, site.read_latest_code())
    page.get_by_role("button", name="I agree").click()
    expect_heading(page, "Welcome, enrolling")
    for keys_ms in enrolment_ms:
        sign_in(page, "enrolling", keys_ms)
        enter_code(page, site.read_latest_code())

    sign_in(page, "enrolling", build_typical_body(genuine_typist, 3)["keys"])
    expect_heading(page, "Welcome, enrolling")
    sign_in(page, "enrolling", build_typical_body(impostor)["keys"])
    expect_heading(page, "Check your e-mail")

    logins = wait_for_stored_logins(server.api(), "enrolling", MIN_SCORED_ATTEMPTS + 2)
    assert [login["verdict"] for login in logins[-2:]] == ["accepted", "flagged"]
    assert not any(login["keys"] for login in logins)


def test_user_who_declines_needs_no_further_code(page, site):
    sign_in(page, "declining")
    enter_code(page, site.read_latest_code())
    page.get_by_role("button", name="I decline").click()
    expect_heading(page, "Welcome, declining")

    sign_in(page, "declining")

    expect_heading(page, "Welcome, declining")


def test_wrong_code_ends_login(page):
    sign_in(page, "mistaken")

    enter_code(page, "wrong")

    expect_heading(page, "That code is wrong")
    for path in ("/login/code/", "/"):
        page.goto(path)
        expect_heading(page, "Sign in")


def test_wrong_password_sends_no_attempt(page, server):
    api = server.api()
    expected = api.get("/api/v1/attempts").json()["items"]

    sign_in(page, "wrong-password", build_typical_body(IMPOSTORS[0])["keys"], "not-secret")

    expect(page.get_by_text("enter a correct username")).to_be_visible()
    assert api.get("/api/v1/attempts").json()["items"] == expected


def test_login_without_session_is_refused(page):
    page.goto("/")
    page.context.clear_cookies(name="sessionid")
    page.get_by_label("Username").fill("expired")
    page.get_by_label("Password").fill(PASSWORD)

    page.get_by_role("button", name="Sign in").click()

    expect(page.get_by_text("That form has expired")).to_be_visible()
