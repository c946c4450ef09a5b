"""The recorder on a site's real password field, in a Chromium page."""

import json

import numpy as np
import pytest

from tests.capture.fake_server import RECORDER_PATH
from tests.support.browser import open_static_tab
from tests.support.typing_replay import ChromiumKeyboard, build_key_events, generate_steady_keys

PASSWORD = "Hunter 22"
PAGE = f"""<!doctype html>
<form>
  <input id="name">
  <input id="secret" name="password" type="password" data-keyatlas-secret>
  <button>Sign in</button>
</form>
<script>
  const submissions = [];
  document.forms[0].addEventListener("submit", (event) => {{
    event.preventDefault();
    submissions.push(Object.fromEntries(new FormData(event.target)));
  }});
</script>
<script>{RECORDER_PATH.read_text()}</script>"""


@pytest.fixture(scope="module")
def tab(browser):
    with open_static_tab(browser, PAGE) as tab:
        yield tab


@pytest.fixture
def page(tab):
    tab.goto("http://localhost/")  # answered with `PAGE`
    tab.focus("#secret")
    return tab


@pytest.fixture
def keyboard(page):
    return ChromiumKeyboard(page)


def submit_form(page):
    """Click the button, check that the site gets the password, and return the attempt."""
    page.click("button")
    [submission] = page.evaluate("submissions")
    assert submission["password"] == PASSWORD
    return json.loads(submission["keyatlas"])


def test_recorder_times_each_character_but_not_return(page, keyboard):
    keys_ms = generate_steady_keys(len(PASSWORD) + 1, gap_ms=103.3, hold_ms=71.7)
    keys_ms[-2][1] = keys_ms[-1][1] + 20  # the last character outlasts Return
    keyboard.replay(build_key_events(PASSWORD + "\n", keys_ms))

    [submission] = page.evaluate("submissions")
    attempt = json.loads(submission["keyatlas"])
    assert submission["password"] == PASSWORD
    assert set(attempt) == {"keys", "device", "recorder", "typed_at"}
    np.testing.assert_allclose(attempt["keys"], keys_ms[:-1], atol=0.3)


def test_recorder_times_entry_submitted_by_mouse(page, keyboard):
    keyboard.type(PASSWORD)

    attempt = submit_form(page)
    assert (len(attempt["keys"]), "without_return" in attempt) == (len(PASSWORD), False)


@pytest.mark.parametrize("text", [f"Hx\b{PASSWORD[1:]}", f"{PASSWORD}x\b"])
def test_recorder_reports_corrected_entry(page, keyboard, text):
    keyboard.type(text)

    attempt = submit_form(page)
    assert (attempt["problem"], "keys" in attempt) == ("mistyped", False)


def test_recorder_reports_entry_resumed_after_blur(page, keyboard):
    keyboard.type(PASSWORD[:4])
    page.focus("#name")
    page.evaluate("secret.focus(); secret.setSelectionRange(4, 4)")
    keyboard.type(PASSWORD[4:])

    assert submit_form(page)["problem"] == "mistyped"


def test_recorder_reports_entry_typed_out_of_order(page, keyboard):
    keyboard.type(PASSWORD[1:])
    page.evaluate("secret.setSelectionRange(0, 0)")
    keyboard.type(PASSWORD[0])

    assert submit_form(page)["problem"] == "mistyped"


def test_recorder_times_entry_typed_over_selected_text(page, keyboard):
    keyboard.type("wrong\b")
    page.keyboard.press("Control+a")
    keyboard.type(PASSWORD)

    assert len(submit_form(page)["keys"]) == len(PASSWORD)


def test_recorder_reports_pasted_entry(page):
    page.evaluate("text => navigator.clipboard.writeText(text)", PASSWORD)
    page.keyboard.press("Control+v")

    assert submit_form(page)["problem"] == "pasted"


def test_recorder_reports_autofilled_entry(page):
    page.evaluate("text => { secret.value = text; }", PASSWORD)

    assert submit_form(page)["problem"] == "autofilled"
