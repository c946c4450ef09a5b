"""Key events on macOS. Tested only against mocked system libraries."""

import ctypes
import threading
from typing import Any

import HIServices
import Quartz
from pynput import keyboard as pynput_keyboard

from .errors import KeyboardUnavailableError
from .keyboard import Keyboard
from .pynput_keys import translate_pynput_key

_KEYPAD_ENTER = 0x4C
_SHORTCUT_MODIFIERS = Quartz.kCGEventFlagMaskCommand | Quartz.kCGEventFlagMaskControl


class MacKeyboard(Keyboard):
    """Receives key events from a Quartz event tap, which needs the Accessibility permission."""

    can_detect_focus = False

    def __init__(self) -> None:
        if not HIServices.AXIsProcessTrusted():
            raise KeyboardUnavailableError(
                "macOS has not allowed this terminal to see key events. Allow it in System "
                "Settings, Privacy & Security, under Accessibility and Input Monitoring."
            )
        self._libc = ctypes.CDLL(None)
        self._libc.mach_absolute_time.restype = ctypes.c_uint64
        timebase = (ctypes.c_uint32 * 2)()
        self._libc.mach_timebase_info(timebase)
        self._ns_per_tick: float = timebase[0] / timebase[1]
        super().__init__()

    def _get_focused_window(self) -> int | None:
        return None  # only the terminal's focus reports are available

    def _start_listener(self, ready: threading.Event) -> Any:
        self._listener = pynput_keyboard.Listener()
        # A private hook, because pynput's callbacks get neither the time nor the key code.
        self._listener._handle_message = self._handle_event
        self._listener.start()
        self._listener.wait()
        if self._listener._loop is not None:  # None if the event tap was refused
            ready.set()
        return self._listener

    def _handle_event(
        self, proxy: Any, event_type: int, event: Any, refcon: Any, injected: bool
    ) -> None:
        if event_type not in (Quartz.kCGEventKeyDown, Quartz.kCGEventKeyUp):
            return
        code = Quartz.CGEventGetIntegerValueField(event, Quartz.kCGKeyboardEventKeycode)
        if event_type == Quartz.kCGEventKeyDown:
            self._on_press(
                code, self._get_event_time_ms(event), lambda: self._translate_event(code, event)
            )
        else:
            self._on_release(code, self._get_event_time_ms(event))

    def _get_event_time_ms(self, event: Any) -> float:
        # Documented as nanoseconds, but may be Mach ticks. Use the reading closer to now.
        timestamp: int = Quartz.CGEventGetTimestamp(event)
        now_ns = self._libc.mach_absolute_time() * self._ns_per_tick
        return min(timestamp, timestamp * self._ns_per_tick, key=lambda ns: abs(ns - now_ns)) / 1e6

    def _translate_event(self, code: int, event: Any) -> tuple[str, str]:
        if code == _KEYPAD_ENTER:
            return "Enter", ""
        key = self._listener._event_to_key(event)
        if isinstance(key, pynput_keyboard.KeyCode) and not key.char:
            return "Dead", ""  # a key that produces no character by itself
        return translate_pynput_key(
            key, shortcut=bool(Quartz.CGEventGetFlags(event) & _SHORTCUT_MODIFIERS)
        )
