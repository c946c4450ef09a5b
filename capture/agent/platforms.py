"""Select the keyboard implementation for the current platform."""

import importlib.util
import os
import sys

from .errors import KeyboardUnavailableError
from .keyboard import Keyboard


def is_wayland_session() -> bool:
    """Return whether this is a Wayland session, which hides key events from the agent."""
    return sys.platform not in ("win32", "darwin") and bool(
        os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland"
    )


def open_keyboard() -> Keyboard:
    """Return this platform's keyboard, or raise `KeyboardUnavailableError` with the cause."""
    if importlib.util.find_spec("pynput") is None:
        raise KeyboardUnavailableError(
            "The agent needs pynput. Install the agent extra: run pip install '.[agent]' "
            "in the keyatlas source directory."
        )
    if sys.platform == "win32":
        from .windows import WindowsKeyboard

        return WindowsKeyboard()
    if sys.platform == "darwin":
        from .macos import MacKeyboard

        return MacKeyboard()
    return _open_x11_keyboard()


def _open_x11_keyboard() -> Keyboard:
    display = os.environ.get("DISPLAY")
    if not display:
        raise KeyboardUnavailableError("There is no display to listen to (DISPLAY is not set).")
    try:
        from .x11 import X11Keyboard
    except ImportError as error:  # pynput connects as it is imported
        raise KeyboardUnavailableError(f"The display {display} cannot be opened.") from error
    return X11Keyboard()
