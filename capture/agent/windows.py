"""Key events on Windows. Tested only against mocked system libraries."""

import ctypes
import threading
import time
from ctypes import wintypes
from typing import Any

from pynput import keyboard as pynput_keyboard

from .keyboard import Keyboard
from .pynput_keys import translate_pynput_key

_TICK_MS = 16
_EXTENDED_KEY = 0x01
_VK_SHIFT, _VK_CONTROL, _VK_ALT, _VK_CAPS_LOCK = 0x10, 0x11, 0x12, 0x14
_KEY_DOWN, _KEY_TOGGLED = 0x80, 0x01
# Without this flag (Windows 10, version 1607), ToUnicodeEx consumes a pending dead key.
_KEEP_KEYBOARD_STATE = 0x04


class WindowsKeyboard(Keyboard):
    """Receives key events from a low-level keyboard hook."""

    def __init__(self) -> None:
        # Use a private loader, because pynput sets argument types on the shared `ctypes.windll`.
        self._dlls = ctypes.LibraryLoader(ctypes.WinDLL)  # type: ignore[attr-defined,unused-ignore]
        self._dlls.user32.GetKeyboardLayout.restype = wintypes.HKL
        super().__init__()

    def _get_focused_window(self) -> int | None:
        return self._dlls.user32.GetForegroundWindow() or None

    def _start_listener(self, ready: threading.Event) -> Any:
        self._listener = pynput_keyboard.Listener(win32_event_filter=self._handle_event)
        self._listener.start()
        self._listener.wait()
        ready.set()
        return self._listener

    def _handle_event(self, message: int, event: Any) -> bool:
        code = event.scanCode | (event.flags & _EXTENDED_KEY) << 16
        # `event.time` has a resolution of 15.6 ms. Read the high-resolution clock instead, and
        # subtract the hook's latency if that exceeds one tick.
        latency_ms = (self._dlls.kernel32.GetTickCount() - event.time) % 2**32
        time_ms = time.perf_counter() * 1000 - (latency_ms if latency_ms > _TICK_MS else 0)
        if message in self._listener._PRESS_MESSAGES:
            self._on_press(
                code, time_ms, lambda: self._translate_event(event.vkCode, event.scanCode)
            )
        else:
            self._on_release(code, time_ms)
        return False  # skips pynput's callbacks; the key still reaches its window

    def _translate_event(self, virtual_key: int, scan_code: int) -> tuple[str, str]:
        key = self._listener._SPECIAL_KEYS.get(virtual_key)
        # AltGr arrives as Control and Alt together.
        shortcut = self._is_down(_VK_CONTROL) != self._is_down(_VK_ALT)
        if key is None:
            text = self._translate_key(virtual_key, scan_code)
            if text is None:
                return "Dead", ""
            # After a dead key that it does not combine with, a key gives the accent and itself.
            key = pynput_keyboard.KeyCode.from_char(text[-1:])
        return translate_pynput_key(key, shortcut=shortcut)

    def _translate_key(self, virtual_key: int, scan_code: int) -> str | None:
        """Return the text that a key types in the foreground window, or None for a dead key.

        pynput's translation uses the layout of the agent's thread, which a switch does not change.
        """
        user32 = self._dlls.user32
        key_states = (ctypes.c_ubyte * 256)()
        for modifier in (_VK_SHIFT, _VK_CONTROL, _VK_ALT):
            key_states[modifier] = _KEY_DOWN if self._is_down(modifier) else 0
        key_states[_VK_CAPS_LOCK] = user32.GetKeyState(_VK_CAPS_LOCK) & _KEY_TOGGLED
        buffer = ctypes.create_unicode_buffer(8)
        layout = self._get_foreground_layout()
        length = user32.ToUnicodeEx(
            virtual_key, scan_code, key_states, buffer, len(buffer), _KEEP_KEYBOARD_STATE, layout
        )
        return None if length < 0 else buffer.value[:length]

    def _get_foreground_layout(self) -> wintypes.HKL:
        user32 = self._dlls.user32
        window = user32.GetForegroundWindow()
        # A classic console window reports its client's thread. Its IME window has the input thread.
        input_window = self._dlls.imm32.ImmGetDefaultIMEWnd(window) or window
        thread_id = user32.GetWindowThreadProcessId(input_window, None)
        return wintypes.HKL(user32.GetKeyboardLayout(thread_id))

    def _is_down(self, virtual_key: int) -> bool:
        return bool(self._dlls.user32.GetAsyncKeyState(virtual_key) & 0x8000)
