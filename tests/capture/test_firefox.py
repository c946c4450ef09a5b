"""The recorder in a real Firefox, with key events from the X server."""

import pytest

from tests.capture.fake_server import RECORDER_PATH
from tests.support.deployment import wait_until
from tests.support.firefox import launch_firefox
from tests.support.typing_replay import (
    build_key_events,
    compute_residual_errors_ms,
    generate_steady_keys,
    replay_on_x,
)
from tests.support.xvfb import start_virtual_display

pytestmark = pytest.mark.slow

PASSWORD = "garden"
# The recorder's MAX_EVENT_DELAY_MS and STALL_END_TOLERANCE_MS together.
MAX_ERROR_MS = 50
PAGE = f"""<input id="field">
<script>{RECORDER_PATH.read_text(encoding="utf-8")}</script>
<script>
  Keyatlas.attach(field, {{ password: "{PASSWORD}", onEntry: (entry) => report(entry.attempt) }});
  field.addEventListener("focus", () => report("focused"), {{ once: true }});
  field.focus();
</script>"""


EVENTS = build_key_events(PASSWORD + "\n", generate_steady_keys(7, gap_ms=130, hold_ms=80))


@pytest.fixture(scope="module")
def display():
    with start_virtual_display() as display:
        yield display


@pytest.fixture(scope="module")
def firefox(display, tmp_path_factory):
    with launch_firefox(display, tmp_path_factory.mktemp("firefox"), PAGE) as firefox:
        assert firefox.read_report() == "focused"
        yield firefox


def test_recorder_sends_accurate_timings_in_firefox(display, firefox):
    def type_entry():
        """Return the timings and the injected events, or None if this host stalled."""
        injected = replay_on_x(display, EVENTS)
        attempt = firefox.read_report()
        assert attempt.get("problem") in (None, "unreliable_clock")
        return (attempt["keys"], injected) if "keys" in attempt else None

    keys_ms, injected = wait_until(type_entry)

    assert compute_residual_errors_ms(keys_ms, injected).max() <= MAX_ERROR_MS


def test_recorder_reports_firefox_stall(display, firefox):
    replay_on_x(display, EVENTS[:4])
    with firefox.suspend():
        replay_on_x(display, EVENTS[4:10])
    replay_on_x(display, EVENTS[10:])

    attempt = firefox.read_report()
    assert (attempt.get("problem"), "keys" in attempt) == ("unreliable_clock", False)
