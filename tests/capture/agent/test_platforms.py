"""The macOS and Windows keyboards behind the real prompt, with the system's libraries mocked."""

import ctypes
import runpy
import sys
from collections import deque
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from capture.agent import terminal as terminal_module
from capture.agent.client import AgentPassword
from capture.agent.errors import KeyboardUnavailableError
from capture.agent.prompt import PasswordPrompt
from capture.agent.terminal import Terminal, strip_console_keys
from capture.assembler import Complete, KeyPress, Unscorable

PASSWORD = AgentPassword("abc", closing_return=True)
ENTER = SimpleNamespace(name="enter")
WM_KEYDOWN, WM_KEYUP, VK_RETURN = 0x100, 0x101, 0x0D
WINDOW, IME_WINDOW, INPUT_THREAD = 11, 12, 7
US_LAYOUT, RUSSIAN_LAYOUT = 0x4090409, 0x4190419


class InputExhaustedError(Exception):
    """The prompt has read all the input that the test supplied."""


class KeyCode(SimpleNamespace):
    @classmethod
    def from_char(cls, char):
        return cls(char=char)


@pytest.fixture
def listener(monkeypatch):
    pynput = MagicMock()
    pynput.keyboard.KeyCode = KeyCode
    monkeypatch.setitem(sys.modules, "pynput", pynput)
    monkeypatch.setattr("threading.Thread.join", lambda *arguments: None)
    return pynput.keyboard.Listener.return_value


@pytest.fixture
def mac_keyboard(monkeypatch, listener):
    quartz = MagicMock(kCGEventFlagMaskCommand=1, kCGEventFlagMaskControl=2)
    quartz.kCGEventKeyDown, quartz.kCGEventKeyUp = "down", "up"
    quartz.CGEventGetIntegerValueField = lambda event, field: ord(event.char)
    quartz.CGEventGetTimestamp = lambda event: event.time_ms * 1e6
    quartz.CGEventGetFlags.return_value = 0
    system = MagicMock()
    system.mach_absolute_time.return_value = 0
    system.mach_timebase_info = lambda timebase: timebase.__init__(1, 1)
    listener._event_to_key = lambda event: ENTER if event.char == "\r" else KeyCode(char=event.char)
    monkeypatch.setitem(sys.modules, "Quartz", quartz)
    monkeypatch.setitem(sys.modules, "HIServices", MagicMock())
    monkeypatch.setattr(ctypes, "CDLL", lambda name: system)
    monkeypatch.setattr(terminal_module, "MAX_TERMINAL_LAG_S", 0.05)
    return runpy.run_module("capture.agent.macos")["MacKeyboard"]()


@pytest.fixture
def thread_layouts():
    return {0: US_LAYOUT, INPUT_THREAD: US_LAYOUT}


@pytest.fixture
def windows_keyboard(monkeypatch, listener, thread_layouts):
    def translate(virtual_key, scan_code, key_states, buffer, size, flags, layout):
        assert flags & 0x04, "ToUnicodeEx would change the keyboard state"
        letters = {US_LAYOUT: "abc", RUSSIAN_LAYOUT: "фис"}[layout.value]
        buffer.value = letters[virtual_key - ord("A")]
        return 1

    system = MagicMock()
    system.kernel32.GetTickCount.return_value = 0
    system.imm32.ImmGetDefaultIMEWnd = {WINDOW: IME_WINDOW}.get
    user32 = system.user32
    user32.GetForegroundWindow.return_value = WINDOW
    user32.GetWindowThreadProcessId = lambda window, _: {IME_WINDOW: INPUT_THREAD}.get(window, 0)
    user32.GetKeyboardLayout.side_effect = thread_layouts.get
    user32.GetKeyState.return_value = user32.GetAsyncKeyState.return_value = 0
    user32.ToUnicodeEx = translate
    listener._PRESS_MESSAGES, listener._SPECIAL_KEYS = [WM_KEYDOWN], {VK_RETURN: ENTER}
    monkeypatch.setattr(ctypes, "WinDLL", None, raising=False)
    monkeypatch.setattr(ctypes, "LibraryLoader", lambda library_type: system)
    return runpy.run_module("capture.agent.windows")["WindowsKeyboard"]()


def type_on_mac(keyboard, text):
    for index, char in enumerate(text):
        for kind, time_ms in (("down", 100 * index), ("up", 100 * index + 50)):
            keyboard._handle_event(
                None, kind, SimpleNamespace(char=char, time_ms=time_ms), None, False
            )


def type_on_windows(keyboard, text):
    for code in map(ord, text.upper()):
        for message in (WM_KEYDOWN, WM_KEYUP):
            keyboard._handle_event(
                message, SimpleNamespace(vkCode=code, scanCode=code, flags=0, time=0)
            )


def collect_outcomes(keyboard, type_keys, terminal_input, *, supports_bracketed_paste=True):
    """Return the prompt's outcomes for the keys of `type_keys` and the bytes `terminal_input`."""
    chunks, outcomes = deque([terminal_input, *[b""] * 20]), []

    def read_input():
        if not chunks:
            raise InputExhaustedError("no input is left")
        return chunks.popleft()

    prompt = PasswordPrompt(
        keyboard,
        Terminal(read_input, supports_bracketed_paste=supports_bracketed_paste),
        PASSWORD,
        print,
    )
    with prompt.listen() as entries:
        type_keys()
        with pytest.raises(InputExhaustedError, match="no input is left"):
            outcomes.extend(entry.outcome for entry in entries)
    return outcomes


@pytest.mark.parametrize(
    ("entry_count", "terminal_input", "expected_count"),
    [(1, b"abc\r", 1), (1, b"", 0), (1, b"xyz\r", 0), (2, b"abc\r", 1), (2, b"abc\rabc\r", 2)],
)
def test_macos_counts_only_entries_that_the_terminal_received(
    mac_keyboard, entry_count, terminal_input, expected_count
):
    outcomes = collect_outcomes(
        mac_keyboard, lambda: type_on_mac(mac_keyboard, "abc\r" * entry_count), terminal_input
    )

    assert outcomes == [Complete(((0, 50), (100, 150), (200, 250), (300, 350)))] * expected_count


def test_macos_refuses_to_listen_without_a_terminal(mac_keyboard):
    prompt = PasswordPrompt(mac_keyboard, Terminal(None), PASSWORD, print)

    with (
        pytest.raises(KeyboardUnavailableError, match="must run in a terminal"),
        prompt.listen(),
    ):
        pass


def test_windows_reports_text_without_key_presses_as_pasted(windows_keyboard):
    outcomes = collect_outcomes(
        windows_keyboard, lambda: None, b"abc\r", supports_bracketed_paste=False
    )

    assert outcomes == [Unscorable("pasted")]


def test_windows_does_not_report_typed_text_as_pasted(windows_keyboard):
    outcomes = collect_outcomes(
        windows_keyboard,
        lambda: type_on_windows(windows_keyboard, "abc\r"),
        b"abc\r",
        supports_bracketed_paste=False,
    )

    assert [type(outcome) for outcome in outcomes] == [Complete]


def test_windows_follows_the_layout_of_the_foreground_window(windows_keyboard, thread_layouts):
    with windows_keyboard.listen():
        type_on_windows(windows_keyboard, "a")
        thread_layouts[INPUT_THREAD] = RUSSIAN_LAYOUT
        type_on_windows(windows_keyboard, "a")
        events = [windows_keyboard.events.get_nowait()[0] for _ in range(4)]

    assert [event.key for event in events if isinstance(event, KeyPress)] == ["a", "ф"]


def test_strip_console_keys_keeps_only_text_and_return():
    assert strip_console_keys(b"\xe0Ha\x00;\x01\x08b\r") == b"ab\r"
