"""An action runs once under a double click, and its result stays on screen."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from dashboard.actions import _ActionLog
from keyatlas.core.errors import ConflictError
from keyatlas.features.auth.service.tokens import list_tokens
from keyatlas.features.enrolment.service.roster import read_person
from tests.support.typists import ENROLLED

# Label: path, controls to open, fields to fill, and the start of the one-time value.
SECRET_ACTIONS = {
    "Make a wall link": ("/", ("button", "Wall view"), {}, "/wall#"),
    "Add the account": ("/settings", ("tab", "Accounts"), {"Name": "double-account"}, "http"),
    "Make invitation links": (
        "/people",
        ("tab", "Invite"),
        {"Names to invite, one a line": "double-invitee"},
        "/enrol#",
    ),
    "Add the destination": (
        "/feeds",
        None,
        {"Address of the receiver": "{url}/no-receiver"},
        "whsec_",
    ),
}


def test_action_log_runs_concurrent_clicks_once():
    log, calls, barrier = _ActionLog(), [], threading.Barrier(4)

    def action():
        calls.append(True)
        return "Done."

    def click(_):
        barrier.wait()
        return log.execute("key", 0, action)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(click, range(4)))
    assert (len(calls), log.message) == (1, "Done.")


def test_action_log_allows_retry_after_failure():
    def fail():
        raise ConflictError("Busy.")

    log = _ActionLog()
    assert not log.execute("key", 0, fail)
    assert log.errors == {"key": "Busy."}
    assert log.execute("key", 0, lambda: "Done.")
    assert (log.message, log.errors) == ("Done.", {})


@pytest.mark.parametrize("label", SECRET_ACTIONS)
def test_action_button_keeps_secret_after_double_click(server, browser, label):
    path, opener, fields, secret = SECRET_ACTIONS[label]
    with server.page(browser, path) as page:
        if opener:
            page.get_by_role(opener[0], name=opener[1]).click()
        for name, value in fields.items():
            page.get_by_role("textbox", name=name, exact=True).fill(value.format(url=server.url))
        page.get_by_role("button", name=label).dblclick(delay=40)
        expect(page.locator("code", has_text=secret)).to_have_count(1)
        expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def count_tokens(server):
    return len(server.deployment.call(list_tokens))


def test_action_button_ignores_second_click_sent_before_redraw(server, browser):
    token_count = count_tokens(server)
    with server.page(browser, "/") as page:
        page.get_by_role("button", name="Wall view").click()
        # Scripted clicks carry no click count, so both reach the server.
        page.get_by_role("button", name="Make a wall link").evaluate(
            "button => { button.click(); setTimeout(() => button.click(), 30); }"
        )
        expect(page.locator("code", has_text="/wall#")).to_have_count(1)
        page.get_by_role("link", name="Search").click()
        expect(page.get_by_role("heading", name="Search")).to_be_visible()
        expect(page.locator("code", has_text="/wall#")).to_have_count(1)
        page.get_by_role("button", name="I have copied it").click()
        expect(page.locator("code", has_text="/wall#")).to_have_count(0)
    assert count_tokens(server) == token_count + 1


def test_action_button_ignores_second_click_on_redrawn_page(server, browser):
    with server.page(browser, "/people?user=" + ENROLLED[0].name) as page:
        page.locator("summary", has_text="Learning from logins").click()
        page.get_by_role("button", name="Freeze the profile").click()
        opposite = page.get_by_role("button", name="Unfreeze the profile")
        opposite.dispatch_event("click", {"detail": 2})
        page.get_by_role("tab", name="Connection check").click()
        expect(opposite).to_have_count(0)
    assert server.deployment.call(read_person, ENROLLED[0].name).frozen
