"""The recorder in a Chromium page. test_assembler.py tests its key event state machine."""

import json

import numpy as np
import pytest

from tests.capture.fake_server import RECORDER_PATH
from tests.support.browser import open_static_tab
from tests.support.typing_replay import ChromiumKeyboard, build_key_events, generate_steady_keys

PASSWORD = "Too Hot5"
PAGE = f"""<!doctype html>
<form>
  <input id="real" type="password">
  <input id="fixed" data-keyatlas-password="{PASSWORD}" data-keyatlas-status="advice">
  <button name="action" value="go">Sign in</button>
</form>
<p id="advice"></p>
<input id="free">
<script>
  const submissions = [], entries = [];
  document.forms[0].addEventListener("submit", (event) => {{
    event.preventDefault();
    submissions.push(Object.fromEntries(new FormData(event.target, event.submitter)));
  }});
  const attach = (password) =>
    Keyatlas.attach(free, {{ password, onEntry: (entry) => entries.push(entry) }});
</script>
<script>{RECORDER_PATH.read_text()}</script>"""


@pytest.fixture(scope="module")
def tab(browser):
    with open_static_tab(browser, PAGE) as tab:
        yield tab


@pytest.fixture
def page(tab):
    tab.goto("http://localhost/")  # answered with `PAGE`
    tab.focus("#fixed")
    return tab


@pytest.fixture
def keyboard(page):
    return ChromiumKeyboard(page)


def get_submitted_attempt(page):
    [submission] = page.evaluate("submissions")
    assert submission["action"] == "go"
    return json.loads(submission["keyatlas"])


def attach_recorder(page, password=PASSWORD):
    page.evaluate("password => { window.recording = attach(password); free.focus(); }", password)
    return lambda: [
        entry.get("reason") or entry.get("problem") or entry["kind"]
        for entry in page.evaluate("entries")
    ]


def test_recorder_defers_submission_until_return_is_released(page, keyboard):
    keys_ms = generate_steady_keys(9, gap_ms=103.3, hold_ms=71.7)
    keys_ms[7][1] = keys_ms[8][1] + 20  # the last letter outlasts Return
    events = build_key_events(PASSWORD + "\n", keys_ms)
    keyboard.replay(events)

    attempt = get_submitted_attempt(page)
    assert set(attempt) == {"keys", "device", "recorder", "typed_at"}
    np.testing.assert_allclose(attempt["keys"], keys_ms, atol=0.3)


@pytest.mark.parametrize("submit_method", ["mouse", "Tab and Return"])
def test_recorder_omits_return_on_button_submission(page, keyboard, submit_method):
    keyboard.type(PASSWORD)
    if submit_method == "mouse":
        page.click("button")
    else:
        keyboard.type("\t\n")

    attempt = get_submitted_attempt(page)
    assert (len(attempt["keys"]), attempt["without_return"]) == (8, True)


@pytest.mark.parametrize(
    "text", ["my real password\n", f"{PASSWORD}!\n", f"Tx\b{PASSWORD[1:]}\n", "Too\n", "\n"]
)
def test_recorder_sends_no_timings_for_other_text(page, keyboard, text):
    keyboard.type(text)

    attempt = get_submitted_attempt(page)
    assert (attempt["problem"], "keys" in attempt) == ("mistyped", False)
    assert "from the start" in page.inner_text("#advice")


def test_recorder_sends_no_timings_after_leftover_text(page, keyboard):
    keyboard.type("secret")
    keyboard.replay(build_key_events(PASSWORD + "\n"), after_ms=2000)

    assert get_submitted_attempt(page)["problem"] == "mistyped"


def test_recorder_ignores_other_fields(page, keyboard):
    page.focus("#real")
    keyboard.type(PASSWORD + "\n")

    assert "keys" not in get_submitted_attempt(page)


def test_recorder_resets_when_field_is_emptied(page, keyboard):
    keyboard.type(f"Tx\b\b{PASSWORD}\n")

    assert len(get_submitted_attempt(page)["keys"]) == 9
    assert page.inner_text("#advice") == ""


def insert_by_paste(page, keyboard):
    page.evaluate("text => navigator.clipboard.writeText(text)", PASSWORD)
    page.keyboard.press("Control+v")


def fill(page, keyboard):
    page.fill("#fixed", PASSWORD)


def fill_without_events(page, keyboard):
    page.evaluate("text => { fixed.value = text; }", PASSWORD)


def fill_as_a_password_manager(page, keyboard):
    fill_without_events(page, keyboard)
    page.evaluate("for (const type of ['keydown', 'input']) fixed.dispatchEvent(new Event(type))")


def compose_with_ime(page, keyboard):
    key = {"type": "rawKeyDown", "key": "Process", "code": "KeyT", "windowsVirtualKeyCode": 229}
    keyboard.session.send("Input.dispatchKeyEvent", key)
    composition = {"text": "T", "selectionStart": 1, "selectionEnd": 1}
    keyboard.session.send("Input.imeSetComposition", composition)
    keyboard.session.send("Input.insertText", {"text": PASSWORD})


@pytest.mark.parametrize(
    ("enter", "problem"),
    [
        (insert_by_paste, "pasted"),
        (fill, "autofilled"),
        (fill_without_events, "autofilled"),
        (fill_as_a_password_manager, "autofilled"),
        (compose_with_ime, "ime"),
    ],
)
def test_recorder_reports_inserted_text(page, keyboard, enter, problem):
    enter(page, keyboard)
    keyboard.type("\n")

    attempt = get_submitted_attempt(page)
    assert (attempt["problem"], "keys" in attempt) == (problem, False)


def test_recorder_reports_coarse_clock(page, keyboard):
    page.evaluate("""() => {
      const fine = performance.now.bind(performance);
      performance.now = () => Math.floor(fine() / 16.67) * 16.67;
    }""")
    get_outcomes = attach_recorder(page)
    keyboard.type(PASSWORD + "\n")

    assert get_outcomes() == ["coarse_clock"]


def test_attach_emits_each_consecutive_entry(page, keyboard):
    get_outcomes = attach_recorder(page)
    text = f"{PASSWORD}\n{PASSWORD}\ntoo\n{PASSWORD}\n"
    keys_ms = generate_steady_keys(len(text))
    keys_ms[8][1] += 70  # Return is still down two letters into the next entry
    keyboard.type(text, keys_ms)
    keyboard.type("Too x")
    keyboard.replay(build_key_events(PASSWORD + "\n"), after_ms=1500)

    assert get_outcomes() == ["complete", "complete", "case", "complete", "typo", "complete"]
    assert page.input_value("#free") == ""


def test_detach_stops_recording(page, keyboard):
    get_outcomes = attach_recorder(page)
    page.evaluate("recording.detach()")
    keyboard.type(PASSWORD + "\n")

    assert get_outcomes() == []


def test_recorder_ignores_auto_repeat(page, keyboard):
    get_outcomes = attach_recorder(page, "abc")
    page.keyboard.down("a")
    page.keyboard.down("a")
    page.keyboard.up("a")
    keyboard.type("bc\n")

    assert get_outcomes() == ["complete"]


def test_recorder_times_macos_accent_composition(page, keyboard):
    get_outcomes = attach_recorder(page, "aé")

    def send_composition_key(key, code, text):
        event = {"key": key, "code": code, "windowsVirtualKeyCode": 229}
        keyboard.session.send("Input.dispatchKeyEvent", event | {"type": "rawKeyDown"})
        composition = {"text": text, "selectionStart": 1, "selectionEnd": 1}
        keyboard.session.send("Input.imeSetComposition", composition)
        if key != "Dead":
            keyboard.session.send("Input.insertText", {"text": text})
        keyboard.session.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})

    page.keyboard.press("a", delay=10)
    send_composition_key("Dead", "Equal", "´")
    send_composition_key("é", "KeyE", "é")
    page.keyboard.press("Enter", delay=10)

    assert get_outcomes() == ["complete"]


def compose_as_safari(page, key, code, inputs):
    """Dispatch each (inputType, value) of `inputs`, and only then the key's own events."""
    page.evaluate(
        """async ([key, code, inputs]) => {
          for (const [inputType, value] of inputs) {
            free.value = value;
            // Chromium's InputEvent blanks the input types that only Safari has.
            free.dispatchEvent(Object.assign(new Event("input"), { inputType }));
          }
          for (const type of ["keydown", "keyup"]) {
            await new Promise((resolve) => setTimeout(resolve, 10));
            free.dispatchEvent(new KeyboardEvent(type, { key, code, keyCode: 229 }));
          }
        }""",
        [key, code, inputs],
    )


@pytest.mark.parametrize(("prefix", "shift"), [("a", False), ("", False), ("", True)])
def test_recorder_times_a_dead_key_in_safaris_event_order(page, prefix, shift):
    get_outcomes = attach_recorder(page, f"{prefix}éb")
    page.keyboard.type(prefix, delay=10)
    compose_as_safari(page, "Dead", "Equal", [("insertCompositionText", f"{prefix}´")])
    if shift:
        page.keyboard.press("Shift")
    commit = [("deleteCompositionText", prefix), ("insertFromComposition", f"{prefix}é")]
    compose_as_safari(page, "é", "KeyE", commit)
    page.keyboard.type("b\n", delay=10)

    assert get_outcomes() == ["complete"]


def test_recorder_reports_an_input_method_in_safaris_event_order(page):
    get_outcomes = attach_recorder(page, "ab")
    compose_as_safari(page, "a", "KeyA", [("insertCompositionText", "あ")])

    assert get_outcomes() == ["ime"]


def test_recorder_reports_a_composition_that_no_keydown_follows(page, keyboard):
    keyboard.session.send(
        "Input.imeSetComposition", {"text": "T", "selectionStart": 1, "selectionEnd": 1}
    )
    page.click("button")

    assert get_submitted_attempt(page)["problem"] == "ime"


def test_recorder_discards_entry_on_blur(page, keyboard):
    get_outcomes = attach_recorder(page)
    keyboard.type("Too")
    page.focus("#real")

    assert get_outcomes() == ["focus"]


def test_device_id_persists_across_reload(page):
    device = page.evaluate("Keyatlas.deviceId()")
    page.reload()

    assert page.evaluate("Keyatlas.deviceId()") == device
    assert len(device) == len("browser-") + 32
