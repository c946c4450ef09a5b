"""The interface of the platform keyboards, and the focus filter that all key events pass."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import Any, ClassVar

from ..assembler import KeyPress, KeyRelease
from .errors import KeyboardUnavailableError

_START_TIMEOUT_S = 5
_STOP_TIMEOUT_S = 0.1  # pynput's listeners can hang as they stop
_NO_WINDOW = -1


@dataclass(frozen=True)
class UnfocusedKeyPress:
    """A key was pressed in another window. Neither its code nor its event time is recorded."""


KeyboardEvent = KeyPress | KeyRelease | UnfocusedKeyPress


class Keyboard(ABC):
    """Queues (event, UTC time) pairs on `events`, only inside `listen` and while focused."""

    # False if the platform does not report which window receives a key.
    can_detect_focus: ClassVar[bool] = True

    def __init__(self) -> None:
        self.events: SimpleQueue[tuple[KeyboardEvent, datetime]] = SimpleQueue()
        self._is_listening = False
        self._pressed_codes: set[int] = set()
        self._prompt_window = self._get_focused_window()

    @abstractmethod
    def _get_focused_window(self) -> int | None:
        """Return the focused window's id, or None if there is none or it is unknown."""

    @abstractmethod
    def _start_listener(self, ready: threading.Event) -> Any:
        """Start and return a pynput listener for `_on_press` and `_on_release`. Set `ready`."""

    @contextmanager
    def listen(self) -> Iterator[None]:
        """Receive key events in this context. Unread events are discarded on exit."""
        ready = threading.Event()
        self._is_listening = True
        listener = self._start_listener(ready)
        try:
            if not ready.wait(_START_TIMEOUT_S):
                raise KeyboardUnavailableError(
                    "The system did not let the agent listen to the keyboard."
                )
            yield
        finally:
            self._is_listening = False
            listener.stop()
            threading.Thread.join(listener, _STOP_TIMEOUT_S)
            self._pressed_codes.clear()
            self.events = SimpleQueue()

    def has_focus(self) -> bool:
        """Return whether the prompt's window has the keyboard focus."""
        focused_window = self._get_focused_window()
        if self._prompt_window is None:  # started before any window had the focus
            self._prompt_window = focused_window
        return focused_window == self._prompt_window

    def claim_focus(self) -> None:
        """Record the focused window as the prompt's, after the terminal reports focus-in."""
        self._prompt_window = self._get_focused_window()

    def release_focus(self) -> None:
        """Treat the prompt as unfocused after a focus-out report, which includes a tab switch."""
        self._prompt_window = _NO_WINDOW

    def _on_press(
        self, code: int, time_ms: float, translate: Callable[[], tuple[str, str]]
    ) -> None:
        """Queue a press. `translate` returns (key, accent), and is called only while focused."""
        if not self._is_listening:
            return
        if self.has_focus():
            key, accent = translate()
            self._pressed_codes.add(code)
            self._enqueue(KeyPress(code, key, time_ms, accent))
        else:
            self._enqueue(UnfocusedKeyPress())

    def _on_release(self, code: int, time_ms: float) -> None:
        if self._is_listening and code in self._pressed_codes:
            self._pressed_codes.discard(code)
            self._enqueue(KeyRelease(code, time_ms))

    def _enqueue(self, event: KeyboardEvent) -> None:
        self.events.put((event, datetime.now(UTC)))
