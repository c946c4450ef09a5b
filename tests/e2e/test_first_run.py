"""From an empty data directory to an accepted user and a flagged impostor, in a browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from capture.simulation import simulate_typists
from keyatlas.features.configuration.service.settings import change_settings
from tests.support.deployment import ACCOUNT_PASSWORD, TIMEOUT_S, wait_until
from tests.support.typing_replay import ChromiumKeyboard, compute_intervals_ms

pytestmark = pytest.mark.slow

PASSWORD = "Yellow Moon 7"
ENTRY = PASSWORD + "\n"
WARM_UP, REPETITIONS = 3, 30
TYPISTS = simulate_typists(8, key_count=len(ENTRY))
GENUINE_USER = TYPISTS[0]
IMPOSTOR = max(
    TYPISTS, key=lambda each: np.abs(np.log(each.median_ms / GENUINE_USER.median_ms)).sum()
)


def remove_same_key_overlap(keys_ms):
    """Release a key before it is pressed again, which the simulation does not ensure."""
    for index in range(len(ENTRY) - 1):
        if ENTRY[index] == ENTRY[index + 1]:
            keys_ms[..., index, 1] = np.minimum(
                keys_ms[..., index, 1], keys_ms[..., index + 1, 0] - 5
            )
    return keys_ms


def build_typical_keys(typist, first, count):
    """Return the median timings of several attempts, for a stable verdict."""
    keys_ms = remove_same_key_overlap(typist.generate_attempts(first, count))
    presses_ms = np.cumsum([0, *np.median(np.diff(keys_ms[..., 0]), axis=0)])
    holds_ms = np.median(keys_ms[..., 1] - keys_ms[..., 0], axis=0)
    return remove_same_key_overlap(np.c_[presses_ms, presses_ms + holds_ms])


def test_first_run_accepts_genuine_user_and_flags_impostor(empty_deployment, browser):
    empty_deployment.call(change_settings, {"training_effort": 0.05})
    with empty_deployment.serve() as server:
        welcome = wait_until(lambda: re.search(r"/welcome\S+", server.output))[0]
        with server.page(browser, welcome, role=None) as admin:
            admin.get_by_label("Name").fill("first-admin")
            admin.get_by_label("Password").fill(ACCOUNT_PASSWORD)
            admin.get_by_role("button", name="Continue").click()
            admin.get_by_role("link", name="People").first.click()
            link = set_up_and_invite(admin)

            with server.page(browser, link, role=None) as colleague:
                enrol(colleague)

            admin.get_by_role("link", name="Try a login").first.click()
            expect(admin.get_by_label("Type the fixed password")).to_be_focused()
            keyboard, own_keys_ms = (
                ChromiumKeyboard(admin),
                build_typical_keys(GENUINE_USER, 20, 15),
            )
            keyboard.type(ENTRY, own_keys_ms)
            expect(admin.get_by_role("heading", name="Accepted")).to_be_visible()
            keyboard.type(ENTRY, build_typical_keys(IMPOSTOR, 0, 5))
            expect(admin.get_by_role("heading", name="Flagged")).to_be_visible()
            expect(admin.get_by_role("img", name="2 attempts, 1 of them flagged")).to_be_visible()

        api = server.api()
        flagged, accepted = api.get("/api/v1/attempts?user=colleague").json()["items"]
        assert (accepted["verdict"], flagged["verdict"]) == ("accepted", "flagged")
        assert np.allclose(
            compute_intervals_ms(accepted["keys"]), compute_intervals_ms(own_keys_ms), atol=0.5
        )
        assert api.get("/api/v1/people/colleague").json()["learned_logins"] == 0
        empty_deployment.run("audit", "verify")


def set_up_and_invite(page):
    page.get_by_label("Fixed password").fill("short")
    page.get_by_role("button", name="Finish set-up").click()
    expect(page.get_by_text("The password needs 6 to 64")).to_be_visible()
    page.get_by_label("Fixed password").fill(PASSWORD)
    page.get_by_label("Repetitions in an enrolment").fill(str(REPETITIONS))
    page.get_by_role("button", name="Finish set-up").click()
    page.get_by_label("Names to invite").fill("colleague")
    page.get_by_role("button", name="Make invitation links").click()
    link = page.get_by_text("/enrol#")
    expect(link).to_be_visible()
    return link.inner_text()


def enrol(page):
    page.get_by_role("button", name="I agree").click()
    expect(page.get_by_label("Type the fixed password")).to_be_focused()
    keyboard = ChromiumKeyboard(page)
    for keys_ms in remove_same_key_overlap(
        GENUINE_USER.generate_attempts(0, WARM_UP + REPETITIONS)
    ):
        keyboard.type(ENTRY, keys_ms)
    expect(page.get_by_role("heading", name="You are enrolled")).to_be_visible()
    expect(page.get_by_text("Protected: logins")).to_be_visible(timeout=TIMEOUT_S * 2000)
    expect(page.get_by_text(f"Your repetitions so far: {REPETITIONS}")).to_be_visible()
