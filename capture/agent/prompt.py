"""The password prompt. The agent receives key events only while it is open."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from queue import Empty

from ..assembler import (
    MAX_PAUSE_MS,
    Assembler,
    Complete,
    Discarded,
    DiscardReason,
    EntryOutcome,
    KeyPress,
    KeyRelease,
    Unscorable,
    UnscorableReason,
)
from .client import AgentPassword
from .errors import KeyboardUnavailableError
from .keyboard import Keyboard, KeyboardEvent
from .terminal import MAX_TERMINAL_LAG_S, Terminal, TerminalEvent

PrintCallback = Callable[[str], None]

_POLL_INTERVAL_S = 0.05

_MESSAGE_BY_REASON: dict[DiscardReason | UnscorableReason, str] = {
    "typo": "A slip of the finger, no harm done. Press Return and type it again.",
    "case": "A letter came in the wrong case. Check Caps Lock, press Return and type it again.",
    "edited": "Corrections change the rhythm. Type it again from the start.",
    "focus": "The keyboard went elsewhere. Come back to this window and type it from the start.",
    "pause": "That was a long pause. Type it again from the start when you are ready.",
    "compose": (
        "Compose sequences are not supported. Press Return and type it again. For an accent, "
        "use its dead key and then the letter, or Space for the accent alone."
    ),
    "pasted": "Pasted text has no rhythm. Please type it.",
    "autofilled": "That was filled in for you, so it has no rhythm. Please type it.",
    "ime": "An input method hides the rhythm. Please use a plain keyboard.",
    "coarse_clock": "The key times are too coarse to use, as they can be over a remote desktop.",
}
_NOT_RECEIVED_MESSAGE = (
    "This terminal did not receive that entry, so it does not count. Type it here."
)
_NO_KEY_EVENTS_MESSAGE = (
    "This terminal gets your text, but the agent sees no key events. That happens over SSH, and "
    "with Secure Keyboard Entry on macOS. Use a local terminal, or enrol in a browser."
)


@dataclass(frozen=True)
class PromptEntry:
    """An entry to submit, with the UTC time at which it ended."""

    outcome: Complete | Unscorable
    typed_at: datetime


class PasswordPrompt:
    """Combines key events and terminal input into entries, and prints advice on invalid ones."""

    def __init__(
        self,
        keyboard: Keyboard,
        terminal: Terminal,
        password: AgentPassword,
        print_message: PrintCallback,
    ) -> None:
        self._keyboard = keyboard
        self._terminal = terminal
        self._password = password
        self._print_message = print_message
        self._last_activity_s = float("-inf")
        self._text_deadline_s = float("-inf")
        self._return_pressed_at = datetime.now(UTC)

    @contextmanager
    def listen(self) -> Iterator[Iterator[PromptEntry]]:
        """Yield an iterator of entries. Key events are buffered while the caller is busy."""
        if not self._keyboard.can_detect_focus:
            if not self._terminal.is_connected:
                raise KeyboardUnavailableError(
                    "On this system the agent must run in a terminal window."
                )
            self._terminal.watch_for_password(self._password.text)
        with self._keyboard.listen():
            self._print_message(f"Listening. Type {self._password.text} and press Return.")
            self._print_message("Only its key times are kept, and nothing is shown. Ctrl+C stops.")
            yield self._iter_entries()
        self._print_message("Stopped listening.")

    def _iter_entries(self) -> Iterator[PromptEntry]:
        assembler = Assembler(self._password.text, closing_return=self._password.closing_return)
        while True:
            try:
                event, received_at = self._keyboard.events.get(timeout=_POLL_INTERVAL_S)
            except Empty:
                outcomes, received_at = self._handle_idle(assembler), datetime.now(UTC)
            else:
                outcomes = self._handle_key_event(assembler, event, received_at)
            for outcome in outcomes:
                if isinstance(outcome, Discarded):
                    self._print_message(_MESSAGE_BY_REASON[outcome.reason])
                    continue
                if not self._confirm_receipt(outcome):
                    self._print_message(_NOT_RECEIVED_MESSAGE)
                    continue
                if isinstance(outcome, Unscorable):
                    self._print_message(_MESSAGE_BY_REASON[outcome.problem])
                yield PromptEntry(outcome, received_at)
                # This entry's text may be unread, and must not count as text without key events.
                self._last_activity_s = time.monotonic()
                if isinstance(outcome, Complete):
                    self._expect_text()

    def _confirm_receipt(self, outcome: Complete | Unscorable) -> bool:
        """Return whether `outcome` was entered in this terminal, and not in another application."""
        if self._keyboard.can_detect_focus or outcome == Unscorable("pasted"):
            return True
        return self._terminal.consume_password_line(self._return_pressed_at)

    def _expect_text(self) -> None:
        self._text_deadline_s = time.monotonic() + MAX_TERMINAL_LAG_S

    def _is_unmarked_paste(self, event: TerminalEvent) -> bool:
        """Return whether `event` is text that no key press accounts for."""
        if event != "typed" or self._terminal.supports_bracketed_paste:
            return False
        return time.monotonic() > self._text_deadline_s and self._keyboard.events.empty()

    def _handle_idle(self, assembler: Assembler) -> list[EntryOutcome]:
        outcomes = [
            outcome
            for event in self._terminal.read_events()
            for outcome in self._handle_terminal_event(assembler, event)
        ]
        if not self._keyboard.has_focus():
            outcomes += assembler.interrupt("focus")
        if self._get_idle_time_s() * 1000 > MAX_PAUSE_MS:
            outcomes += assembler.abandon("pause")
        return outcomes

    def _handle_key_event(
        self, assembler: Assembler, event: KeyboardEvent, received_at: datetime
    ) -> list[EntryOutcome]:
        if not isinstance(event, KeyPress | KeyRelease):
            self._expect_text()  # the prompt's window may have been misidentified
            return assembler.interrupt("focus")
        self._last_activity_s = time.monotonic()
        if isinstance(event, KeyRelease):
            return assembler.release(event)
        if event.key == "Enter":
            self._return_pressed_at = received_at
            self._terminal.expect_line()
        elif len(event.key) == 1 or event.key == "Dead":
            self._expect_text()
        return assembler.press(event)

    def _handle_terminal_event(
        self, assembler: Assembler, event: TerminalEvent
    ) -> list[EntryOutcome]:
        lacks_key_events = (
            self._get_idle_time_s() > MAX_TERMINAL_LAG_S and self._keyboard.events.empty()
        )
        if self._is_unmarked_paste(event):
            self._last_activity_s = time.monotonic()  # a line break may be part of the paste
            return assembler.report("pasted")
        if event == "pasted":
            return assembler.report("pasted")
        if event == "unfocused":
            self._keyboard.release_focus()
            return assembler.interrupt("focus")
        if event == "focused" or lacks_key_events:
            self._keyboard.claim_focus()
        if event == "line" and lacks_key_events:
            self._print_message(_NO_KEY_EVENTS_MESSAGE)
        return []

    def _get_idle_time_s(self) -> float:
        return time.monotonic() - self._last_activity_s
