"""Translate pynput's keys to the assembler's key names, on Windows and macOS."""

from typing import Any

_NAMED_KEYS = {
    "enter": "Enter",
    "space": " ",
    "tab": "Tab",
    "backspace": "Backspace",
    "delete": "Delete",
    "esc": "Escape",
    "home": "Home",
    "end": "End",
    "left": "ArrowLeft",
    "right": "ArrowRight",
    "up": "ArrowUp",
    "down": "ArrowDown",
}


def translate_pynput_key(key: Any, *, shortcut: bool) -> tuple[str, str]:
    """Return (key, accent) for a pynput `Key` or `KeyCode`."""
    if name := getattr(key, "name", None):
        return _NAMED_KEYS.get(name, "Unidentified"), ""
    if not key.char:
        return "Unidentified", ""
    if shortcut:
        return "Shortcut", ""
    return key.char, ""
