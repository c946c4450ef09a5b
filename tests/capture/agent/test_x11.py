"""Real keys on real layouts. Keycodes are X's: 24 is the key right of Tab, 36 is Return."""

import time
from functools import partial

import pytest

from keyatlas.features.configuration.service.settings import set_password

pytestmark = pytest.mark.slow

SHIFT_RIGHT, CAPS_LOCK, NUM_LOCK, ALT_GR, RETURN, KEYPAD_ENTER = 62, 66, 77, 108, 36, 104


@pytest.fixture
def press_keys(display):
    def press_keys(*keycodes, modifier=None, hold_s=0.01):
        if modifier:
            display.key(modifier, True)
        for keycode in keycodes:
            display.key(keycode, True)
            time.sleep(hold_s)
            display.key(keycode, False)
        if modifier:
            display.key(modifier, False)

    yield press_keys
    display.set_layout("-option", "", "us")


@pytest.fixture
def choose_password(server):
    choose = partial(server.deployment.call, set_password, start_again=True)
    yield choose
    choose("abcdef")


def test_x11_keyboard_records_modified_keys_after_layout_change(
    start_agent, choose_password, invited_user, display, press_keys
):
    choose_password("AÜ@é5€z")
    agent = start_agent("login").expect("Listening")
    display.set_layout("de")  # while the agent runs
    press_keys(38, modifier=SHIFT_RIGHT)
    press_keys(CAPS_LOCK, 34, CAPS_LOCK)
    press_keys(24, modifier=ALT_GR)
    press_keys(21, 26)
    press_keys(NUM_LOCK, 84, NUM_LOCK)
    press_keys(26, modifier=ALT_GR)
    press_keys(29, hold_s=0.9)
    press_keys(KEYPAD_ENTER)
    agent.expect("Stopped listening")

    keys = invited_user.wait_for_logins(1)[0]["keys"]
    assert len(keys) == 8
    assert keys[6][1] - keys[6][0] >= 890


def test_x11_keyboard_follows_layout_group(
    start_agent, choose_password, invited_user, display, press_keys
):
    choose_password("qwйцук")
    display.set_layout("-option", "grp:caps_toggle", "us,ru")
    agent = start_agent("login").expect("Listening")
    press_keys(24, 25, CAPS_LOCK, 24, 25, 26, 27, CAPS_LOCK, RETURN)
    agent.expect("Stopped listening")

    assert len(invited_user.wait_for_logins(1)[0]["keys"]) == 7


def test_x11_keyboard_reports_compose_key_as_unsupported(start_agent, display, press_keys):
    display.set_layout("-option", "compose:caps", "us")
    agent = start_agent("login").expect("Listening")
    press_keys(CAPS_LOCK, 48, 26)

    agent.expect("Compose sequences are not supported")
