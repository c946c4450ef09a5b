"""Replays timings as real key events on a US keyboard, through X11 or Chromium.

events = build_key_events(".tie5Roanl\\n", keys_ms)   # or generate_steady_keys(11)
replay_on_x(display, events)                    # in real time
ChromiumKeyboard(page).replay(events)           # faster, with the times written in
"""

import random
import time
from dataclasses import dataclass, replace
from itertools import accumulate, cycle, pairwise

import numpy as np

_ROWS = [  # first X keycode, plain, shifted
    (10, "1234567890-=", "!@#$%^&*()_+"),
    (24, "qwertyuiop[]", "QWERTYUIOP{}"),
    (38, "asdfghjkl;'`", 'ASDFGHJKL:"~'),
    (51, "\\zxcvbnm,./", "|ZXCVBNM<>?"),
]
_NAMED = {  # character: key, X keycode, Windows virtual key
    "\n": ("Enter", 36, 13),
    "\t": ("Tab", 23, 9),
    "\b": ("Backspace", 22, 8),
    " ": (" ", 65, 32),
}
_SHIFT_LEAD_MS = 0.4
# Short and long by turns: holds drawn from one range come out too even for a hand now and then.
_QUICK_HOLDS_MS = [(14, 22), (38, 46)]
_QUICK_GAP_MS = (50, 100)
_STALL_S = 0.01
RHYTHM_RNG = random.Random(0)


@dataclass(frozen=True)
class KeyEvent:
    time_ms: float
    down: bool
    key: str
    x_keycode: int
    virtual_key: int = 0
    shifted: bool = False
    uncertainty_ms: float = 0


def generate_steady_keys(count, gap_ms=40, hold_ms=25):
    return [[index * gap_ms, index * gap_ms + hold_ms] for index in range(count)]


def generate_quick_keys(count):
    """Return fast, irregular timings that are new each time, so that none counts as a replay."""
    presses = accumulate(RHYTHM_RNG.uniform(*_QUICK_GAP_MS) for _ in range(count))
    return [
        [press, press + RHYTHM_RNG.uniform(*hold_ms)]
        for press, hold_ms in zip(presses, cycle(_QUICK_HOLDS_MS))
    ]


def build_key_events(text, keys_ms=None):
    """One [press, release] pair a character. "\\n" is Return, "\\t" Tab and "\\b" Backspace."""
    keys_ms = generate_steady_keys(len(text)) if keys_ms is None else keys_ms
    events = []
    for character, (press_ms, release_ms) in zip(text, keys_ms, strict=True):
        key, x_keycode, virtual_key, shifted = _get_key(character)
        events.append(KeyEvent(press_ms, True, key, x_keycode, virtual_key, shifted))
        # Shift is up by then, so a capital is released as its small letter.
        events.append(KeyEvent(release_ms, False, key.lower() if shifted else key, x_keycode))
        if shifted:
            events.append(KeyEvent(press_ms - _SHIFT_LEAD_MS, True, "Shift", 50, 16))
            events.append(KeyEvent(press_ms + _SHIFT_LEAD_MS, False, "Shift", 50, 16))
    return sorted(events, key=lambda event: event.time_ms)


def _get_key(character):
    if character in _NAMED:
        return (*_NAMED[character], False)
    for first, plain, shifted in _ROWS:
        if character in plain + shifted:
            offset = (plain + shifted).index(character) % len(plain)
            return character, first + offset, 0, character in shifted
    raise ValueError(f"{character!r} is not on a US keyboard")


def replay_on_x(display, events):
    """Returns the events as sent: X took each within `uncertainty_ms` after its `time_ms`."""
    origin_s = time.monotonic() - events[0].time_ms / 1000
    sent, stalled_s = [], 0
    for event in events:
        due_s = origin_s + stalled_s + event.time_ms / 1000
        time.sleep(max(0, due_s - time.monotonic()))
        sent_ms = (time.monotonic() - origin_s) * 1000
        display.key(event.x_keycode, event.down)
        took_ms = (time.monotonic() - origin_s) * 1000 - sent_ms
        sent.append(replace(event, time_ms=sent_ms, uncertainty_ms=took_ms))
        # Catching up after a stall would send a burst that no hand could type.
        if (late_s := time.monotonic() - due_s) > _STALL_S:
            stalled_s += late_s
    return sent


def extract_timings(events):
    """Return the [press, release] pairs that an exact recorder would produce from `events`."""
    keys_ms, held = [], {}
    for event in events:
        if event.key != "Shift" and event.down:
            held[event.x_keycode] = [event.time_ms, None]
            keys_ms.append(held[event.x_keycode])
        elif event.key != "Shift":
            held.pop(event.x_keycode)[1] = event.time_ms
    return keys_ms


def compute_intervals_ms(keys_ms):
    """Return the hold times, followed by the press-to-press times."""
    presses = [press for press, _ in keys_ms]
    gaps = [later - earlier for earlier, later in pairwise(presses)]
    return [release - press for press, release in keys_ms] + gaps


def compute_residual_errors_ms(keys_ms, sent):
    """Return each interval's error beyond X's delay in accepting the `sent` events."""
    earliest = np.array(extract_timings(sent))
    taken = [replace(event, time_ms=event.time_ms + event.uncertainty_ms) for event in sent]
    latest = np.array(extract_timings(taken))

    def compute_differences(starts, ends):
        return np.r_[ends[:, 1] - starts[:, 0], ends[1:, 0] - starts[:-1, 0]]

    recorded = np.array(compute_intervals_ms(keys_ms))
    return np.abs(
        recorded
        - recorded.clip(
            compute_differences(latest, earliest), compute_differences(earliest, latest)
        )
    )


class ChromiumKeyboard:
    """Types into whatever has the focus. Successive replays follow one another in event time."""

    def __init__(self, page):
        self.session = page.context.new_cdp_session(page)
        self._clock_s = time.time()

    def type(self, text, keys_ms=None):
        self.replay(build_key_events(text, keys_ms))

    def replay(self, events, after_ms=200):
        origin_s = self._clock_s + (after_ms - events[0].time_ms) / 1000
        for event in events:
            self._clock_s = origin_s + event.time_ms / 1000
            text = {"Enter": "\r"}.get(event.key, event.key if len(event.key) == 1 else "")
            self.session.send(
                "Input.dispatchKeyEvent",
                {
                    "type": "keyDown" if event.down else "keyUp",
                    "timestamp": self._clock_s,
                    "key": event.key,
                    "code": _get_web_code(event),
                    "text": text if event.down else "",
                    "windowsVirtualKeyCode": event.virtual_key,
                    "modifiers": 8 if event.shifted else 0,
                },
            )


def _get_web_code(event):
    named = {36: "Enter", 23: "Tab", 22: "Backspace", 65: "Space", 50: "ShiftLeft"}
    if event.x_keycode in named:
        return named[event.x_keycode]
    plain = next(
        row[event.x_keycode - first]
        for first, row, _ in _ROWS
        if 0 <= event.x_keycode - first < len(row)
    )
    if plain.isalnum():
        return f"Digit{plain}" if plain.isdigit() else f"Key{plain.upper()}"
    names = "Minus Equal BracketLeft BracketRight Semicolon Quote Backquote Backslash Comma Period"
    return dict(zip("-=[];'`\\,./", [*names.split(), "Slash"], strict=True))[plain]
