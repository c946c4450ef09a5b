"""Key events on X11, with the X server's timestamps."""

import ctypes
import threading
import unicodedata
from contextlib import closing
from typing import Any

from pynput import keyboard as pynput_keyboard
from pynput._util.xorg_keysyms import KEYSYMS, SYMBOLS
from Xlib import XK, X
from Xlib.display import Display

from .errors import KeyboardUnavailableError
from .keyboard import Keyboard

_KEYS_BY_X_NAME = {
    "Enter": ["Return", "KP_Enter"],
    "Tab": ["Tab", "ISO_Left_Tab"],
    "Backspace": ["BackSpace"],
    "Escape": ["Escape"],
    "Compose": ["Multi_key"],
    **{name: [name, f"KP_{name}"] for name in ("Delete", "Home", "End")},
    **{f"Arrow{name}": [name, f"KP_{name}"] for name in ("Left", "Right", "Up", "Down")},
}
_NAMED_KEYS = {
    XK.string_to_keysym(name): key for key, names in _KEYS_BY_X_NAME.items() for name in names
}
_UNICODE_KEYSYMS = 0x01000000
_SHORTCUT_MODIFIERS = X.ControlMask | X.Mod1Mask | X.Mod4Mask  # Control, Alt, Super


class X11Keyboard(Keyboard):
    """Translates keys with libX11, because pynput ignores Caps Lock, AltGr and layout groups."""

    def __init__(self) -> None:
        try:
            self._x11 = ctypes.CDLL("libX11.so.6")
        except OSError as error:
            raise KeyboardUnavailableError("The X11 library (libX11) is not installed.") from error
        self._x11.XOpenDisplay.restype = ctypes.c_void_p
        self._display = ctypes.c_void_p(self._x11.XOpenDisplay(None))
        if not self._display:
            raise KeyboardUnavailableError("The display cannot be opened.")
        self._root = self._x11.XDefaultRootWindow(self._display)
        self._display_lock = threading.Lock()
        super().__init__()

    def _get_focused_window(self) -> int | None:
        window, revert_to = ctypes.c_ulong(), ctypes.c_int()
        with self._display_lock:
            self._x11.XGetInputFocus(self._display, ctypes.byref(window), ctypes.byref(revert_to))
        return None if window.value in (X.NONE, X.PointerRoot, self._root) else window.value

    def _start_listener(self, ready: threading.Event) -> Any:
        listener = _Listener(self, ready)
        listener.start()
        return listener

    def handle_event(self, event: Any) -> None:
        """Queue an X key press or release event."""
        if event.type == X.KeyPress:
            self._on_press(event.detail, event.time, lambda: self._translate_event(event))
        else:
            self._on_release(event.detail, event.time)

    def _translate_event(self, event: Any) -> tuple[str, str]:
        consumed, keysym = ctypes.c_uint(), ctypes.c_ulong()
        with self._display_lock:
            self._x11.XkbLookupKeySym(
                self._display,
                event.detail,
                event.state,
                ctypes.byref(consumed),
                ctypes.byref(keysym),
            )
        if keysym.value in _NAMED_KEYS:
            return _NAMED_KEYS[keysym.value], ""
        character = _decode_keysym(keysym.value)
        if not character:
            return "Unidentified", ""
        if event.state & _SHORTCUT_MODIFIERS:
            return "Shortcut", ""
        if KEYSYMS.get(keysym.value, "").startswith("dead_"):
            return "Dead", character
        if event.state & X.LockMask & ~consumed.value:
            character = character.upper()[0]
        return unicodedata.normalize("NFC", character), ""


def _decode_keysym(keysym: int) -> str:
    if XK.XK_KP_Multiply <= keysym <= XK.XK_KP_9 or keysym == XK.XK_KP_Equal:
        return chr(keysym & 0x7F)  # keypad keysyms are laid out to match ASCII
    if keysym <= 0xFF or keysym & 0xFF000000 == _UNICODE_KEYSYMS:
        return chr(keysym & 0xFFFFFF) if keysym else ""
    return str(SYMBOLS[KEYSYMS[keysym]][1]) if keysym in KEYSYMS else ""


class _Listener(pynput_keyboard.Listener):  # type: ignore[misc]
    """Overrides private hooks, because pynput's callbacks get neither the time nor the key code."""

    def __init__(self, keyboard: X11Keyboard, recording: threading.Event) -> None:
        super().__init__()
        self._keyboard = keyboard
        self._recording = recording

    def _handler(self, events: Any) -> None:
        # pynput's own `wait` returns before the X server records, and would lose a first key.
        self._recording.set()
        super()._handler(events)

    def _handle_message(self, display: Any, event: Any, injected: bool) -> None:
        self._keyboard.handle_event(event)

    def _stop_platform(self) -> None:
        # pynput uses the recording connection, where the request blocks until the next key event.
        if self._recording.is_set():
            with closing(Display()) as display:
                display.set_error_handler(lambda *error: True)  # recording may have stopped
                display.record_disable_context(self._context)
                display.sync()
