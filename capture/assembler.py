"""Assemble key events into the timings of successive attempts.

browser/recorder.js implements the same state machine, and tests/capture/event_cases.json tests
both. Characters are compared on arrival and never stored.
"""

import unicodedata
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Literal

MAX_PAUSE_MS = 5000
# After a discarded entry, input is ignored until Return or a press-to-press gap of this length.
MIN_RESTART_GAP_MS = 1000
# Accepts the 15.6 ms tick of Windows, but not a browser's 16.7 ms anti-fingerprinting clock.
MAX_CLOCK_STEP_MS = 16

DiscardReason = Literal["typo", "case", "edited", "focus", "pause", "compose"]
UnscorableReason = Literal["pasted", "autofilled", "ime", "coarse_clock", "prompt_abandoned"]

_EDITING_KEYS = frozenset(
    {"Backspace", "Delete", "Escape", "Home", "End", "Shortcut"}
    | {"ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"}
)
# The characters that a dead key produces when Space follows it.
_BARE_ACCENTS = "^`~'\"´¨"


@dataclass(frozen=True)
class KeyPress:
    """A press of the physical key `code`.

    `key` is a character, a name from the web's KeyboardEvent.key ("Enter", "Shift", "Dead",
    "Compose", "Process" for an input method), or "Shortcut" for a key pressed with Control or
    Command. `accent` is a dead key's combining mark, if the event source provides it.
    """

    code: int | str = field(repr=False)
    key: str = field(repr=False)
    time_ms: float
    accent: str = field(default="", repr=False)


@dataclass(frozen=True)
class KeyRelease:
    """A release of the physical key `code`."""

    code: int | str = field(repr=False)
    time_ms: float


@dataclass(frozen=True)
class Complete:
    """A correct entry. `keys` has (press, release) in ms from the first press, in press order."""

    keys: tuple[tuple[float, float], ...]
    without_return: bool = False


@dataclass(frozen=True)
class Discarded:
    """A mistyped or interrupted entry. The agent does not send it to the server."""

    reason: DiscardReason


@dataclass(frozen=True)
class Unscorable:
    """An entry without usable timings. `problem` is sent to the server."""

    problem: UnscorableReason


EntryOutcome = Complete | Discarded | Unscorable


@dataclass
class _Keystroke:
    press_ms: float
    release_ms: float | None = None


@dataclass(frozen=True)
class _ClosedEntry:
    """An entry whose keys have all been pressed, though some may still be down."""

    keystrokes: list[_Keystroke]
    without_return: bool

    @property
    def is_released(self) -> bool:
        return all(keystroke.release_ms is not None for keystroke in self.keystrokes)


class Assembler:
    """A state machine whose methods return the newly final outcomes, in typing order.

    Return ends an entry, and is timed if `closing_return`. With `return_optional`, as in a form
    that the mouse can submit, a focus change or pause after the last character also ends it.
    """

    def __init__(
        self,
        password: str,
        *,
        closing_return: bool = True,
        return_optional: bool = False,
        clock_step_ms: float = 1,
    ) -> None:
        self._password = unicodedata.normalize("NFC", password)
        self._closing_return = closing_return
        self._return_optional = return_optional
        self._clock_step_ms = clock_step_ms
        self._keystrokes: list[_Keystroke] = []
        self._held_keys: dict[int | str, _Keystroke] = {}
        self._ended_entries: deque[_ClosedEntry | Discarded | Unscorable] = deque()
        self._accent: str | None = None
        self._invalidated_by: Discarded | Unscorable | None = None
        self._last_press_ms = float("-inf")

    def press(self, event: KeyPress) -> list[EntryOutcome]:
        """Process a key press, and return the newly final outcomes."""
        if event.code in self._held_keys:  # auto-repeat
            return []
        if self._keystrokes and not 0 <= event.time_ms - self._last_press_ms <= MAX_PAUSE_MS:
            self._interrupt("pause")
        if event.key == "Enter":
            self._press_return(event)
        elif event.key == "Tab":
            self._interrupt("focus")
        elif event.key in _EDITING_KEYS:
            self._interrupt("edited")
        elif event.key == "Process":
            self._report("ime")
        elif event.key == "Compose":
            self._press_compose(event)
        elif event.key == "Dead":
            self._press_dead_key(event)
        elif len(event.key) == 1:
            self._press_character(event)
        return self._pop_final_outcomes()

    def release(self, event: KeyRelease) -> list[EntryOutcome]:
        """Process a key release, and return the newly final outcomes."""
        if keystroke := self._held_keys.pop(event.code, None):
            keystroke.release_ms = event.time_ms
        return self._pop_final_outcomes()

    def interrupt(self, reason: DiscardReason) -> list[EntryOutcome]:
        """End the current entry. Closed entries still wait for their pending releases."""
        self._interrupt(reason)
        return self._pop_final_outcomes()

    def abandon(self, reason: DiscardReason) -> list[EntryOutcome]:
        """End the current entry, and discard closed entries that have a pending release."""
        self._interrupt(reason)
        self._held_keys.clear()
        self._ended_entries = deque(
            Discarded(reason)
            if isinstance(entry, _ClosedEntry) and not entry.is_released
            else entry
            for entry in self._ended_entries
        )
        return self._pop_final_outcomes()

    def report(self, problem: UnscorableReason) -> list[EntryOutcome]:
        """End the current entry as unscorable, because its text did not come from key presses."""
        self._report(problem)
        return self._pop_final_outcomes()

    def _press_compose(self, event: KeyPress) -> None:
        self._last_press_ms = event.time_ms
        if self._invalidated_by != Discarded("compose"):
            self._invalidate_entry(Discarded("compose"))

    def _press_dead_key(self, event: KeyPress) -> None:
        """Start an accent, or time the second press of a dead key as the bare accent."""
        index = len(self._keystrokes)
        expected = self._password[index : index + 1]
        if self._accent != event.accent or not _is_bare_accent(expected):
            self._accent = event.accent
        elif self._password.startswith(expected * 2, index):
            self._press_compose(event)  # Windows types both accents with this one press
        else:
            self._press_character(replace(event, key=expected))

    def _press_character(self, event: KeyPress) -> None:
        accent, self._accent = self._accent, None
        is_restart = event.time_ms - self._last_press_ms >= MIN_RESTART_GAP_MS
        self._last_press_ms = event.time_ms
        index = len(self._keystrokes)
        expected = self._password[index : index + 1]
        if _matches_character(expected, event.key, accent) and (
            is_restart or not self._invalidated_by
        ):
            self._invalidated_by = None
            self._keystrokes.append(self._begin_keystroke(event))
        elif not self._invalidated_by and accent is not None and _is_bare_accent(expected):
            self._invalidate_entry(Discarded("compose"))  # this one key types the accent and itself
        elif not self._invalidated_by:
            is_wrong_case = event.key != expected and event.key.lower() == expected.lower()
            self._invalidate_entry(Discarded("case" if is_wrong_case else "typo"))

    def _press_return(self, event: KeyPress) -> None:
        keystroke = self._begin_keystroke(event)
        if len(self._keystrokes) == len(self._password) and self._accent is None:
            if self._closing_return:
                self._keystrokes.append(keystroke)
            self._close_entry(without_return=False)
        elif self._keystrokes:
            self._invalidate_entry(Discarded("typo"))
        self._invalidated_by = self._accent = None

    def _begin_keystroke(self, event: KeyPress) -> _Keystroke:
        keystroke = self._held_keys[event.code] = _Keystroke(event.time_ms)
        return keystroke

    def _interrupt(self, reason: DiscardReason) -> None:
        is_complete = len(self._keystrokes) == len(self._password)
        if is_complete and self._return_optional and reason in ("focus", "pause"):
            self._close_entry(without_return=self._closing_return)
        elif self._keystrokes:
            self._invalidate_entry(Discarded(reason))
        self._accent = None
        self._last_press_ms = float("-inf")

    def _report(self, problem: UnscorableReason) -> None:
        if self._invalidated_by != Unscorable(problem):
            self._invalidate_entry(Unscorable(problem))

    def _invalidate_entry(self, outcome: Discarded | Unscorable) -> None:
        self._ended_entries.append(outcome)
        self._invalidated_by = outcome
        self._keystrokes = []

    def _close_entry(self, *, without_return: bool) -> None:
        self._ended_entries.append(_ClosedEntry(self._keystrokes, without_return))
        self._keystrokes = []

    def _pop_final_outcomes(self) -> list[EntryOutcome]:
        outcomes: list[EntryOutcome] = []
        while self._ended_entries:
            entry = self._ended_entries[0]
            if isinstance(entry, _ClosedEntry) and not entry.is_released:
                break
            outcomes.append(
                self._compute_timings(entry) if isinstance(entry, _ClosedEntry) else entry
            )
            self._ended_entries.popleft()
        return outcomes

    def _compute_timings(self, entry: _ClosedEntry) -> EntryOutcome:
        origin_ms = entry.keystrokes[0].press_ms
        keys = tuple(
            (round(keystroke.press_ms - origin_ms, 3), round(keystroke.release_ms - origin_ms, 3))
            for keystroke in entry.keystrokes
            if keystroke.release_ms is not None
        )
        holds_ms = sorted(release - press for press, release in keys)
        if holds_ms[-1] > MAX_PAUSE_MS:
            return Discarded("pause")
        has_invalid_holds = holds_ms[0] < 0 or holds_ms[len(holds_ms) // 2] == 0
        if has_invalid_holds or self._clock_step_ms > MAX_CLOCK_STEP_MS:
            return Unscorable("coarse_clock")
        return Complete(keys, entry.without_return)


def _is_bare_accent(character: str) -> bool:
    return bool(character) and character in _BARE_ACCENTS


def _matches_character(expected: str, key: str, accent: str | None) -> bool:
    """Return whether `key` produces `expected`. `accent` is None unless a dead key preceded it."""
    if accent is None or not expected:
        return key == expected
    if _is_bare_accent(expected):
        return key in (" ", expected)
    letter, *marks = list(unicodedata.normalize("NFD", expected))
    # Some platforms report the composed character, and others the base letter.
    return bool(marks) and key in (letter, expected) and accent in ("", *marks)
