"""Keep typed text from the screen and the shell, and detect focus changes and pastes."""

import os
import re
import sys
import time
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, cast

TerminalEvent = Literal["focused", "unfocused", "pasted", "typed", "line"]
InputReader = Callable[[], bytes]

# The longest expected delay between a key press and the arrival of its text at the terminal.
MAX_TERMINAL_LAG_S = 1.0
_POLL_INTERVAL_S = 0.01
# xterm's focus reports and bracketed paste. A terminal without them ignores the request.
_ENABLE_REPORTS = b"\x1b[?1004h\x1b[?2004h"
_DISABLE_REPORTS = b"\x1b[?1004l\x1b[?2004l"
_INPUT_PATTERN = re.compile(
    rb"(?P<focused>\x1b\[I)|(?P<unfocused>\x1b\[O)"
    rb"|(?P<pasted>\x1b\[200~.*?(?:\x1b\[201~|\Z))"
    rb"|(?P<line>[\r\n])|(?P<typed>[^\x1b\r\n]+)",
    re.DOTALL,
)

# From `getch`: a function or cursor key is a prefix and a code, and a shortcut a control code.
_CONSOLE_KEYS = re.compile(rb"[\x00\xe0][^\r]|[\x00-\x0c\x0e-\x1f]")


def strip_console_keys(console_input: bytes) -> bytes:
    """Return a Windows console's input without the keys that type no text, apart from Return."""
    return _CONSOLE_KEYS.sub(b"", console_input)


class Terminal:
    """Classifies terminal input and discards its text. `read_input` is None without a terminal.

    `supports_bracketed_paste` is False for a console that delivers pasted text like typed text.
    """

    def __init__(
        self, read_input: InputReader | None, *, supports_bracketed_paste: bool = True
    ) -> None:
        self.supports_bracketed_paste = supports_bracketed_paste
        self._read_input = read_input
        self._pending_line_count = 0
        self._line_deadline_s = 0.0
        self._unread_events: list[TerminalEvent] = []
        self._password = b""
        self._matched_prefix = b""
        self._password_line_times: deque[datetime] = deque()

    @property
    def is_connected(self) -> bool:
        return self._read_input is not None

    def read_events(self) -> list[TerminalEvent]:
        """Return the events received since the previous call."""
        self._consume_input()
        events, self._unread_events = self._unread_events, []
        return events

    def watch_for_password(self, password: str) -> None:
        """Start recording the arrival time of each typed line that ends with `password`."""
        self._password = unicodedata.normalize("NFC", password).encode()

    def consume_password_line(self, return_pressed_at: datetime) -> bool:
        """Return whether the password arrived as a line for the Return at `return_pressed_at`.

        Waits for up to `TERMINAL_LAG_S`. Each line confirms one entry.
        """
        earliest = return_pressed_at - timedelta(seconds=MAX_TERMINAL_LAG_S)
        deadline = time.monotonic() + MAX_TERMINAL_LAG_S
        while True:
            self._consume_input()
            while self._password_line_times:
                if self._password_line_times.popleft() >= earliest:
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_INTERVAL_S)

    def _consume_input(self) -> None:
        for match in _INPUT_PATTERN.finditer(self._read_input() if self._read_input else b""):
            event = cast(TerminalEvent, match.lastgroup)
            self._unread_events.append(event)
            if event == "typed":
                self._match_password(match[0])
            elif event == "line":
                self._pending_line_count = max(0, self._pending_line_count - 1)
                if self._password and self._matched_prefix == self._password:
                    self._password_line_times.append(datetime.now(UTC))
                self._matched_prefix = b""

    def _match_password(self, typed: bytes) -> None:
        """Keep only the line's longest suffix that is a prefix of the password."""
        suffix = self._matched_prefix + typed
        while not self._password.startswith(suffix):
            suffix = suffix[1:]
        self._matched_prefix = suffix

    def expect_line(self) -> None:
        """Register a Return press. Under load, the key event arrives before the terminal's line."""
        self._pending_line_count += 1
        self._line_deadline_s = time.monotonic() + MAX_TERMINAL_LAG_S

    def wait_for_lines(self) -> None:
        """Consume input until the expected lines arrive or `MAX_TERMINAL_LAG_S` elapses."""
        while (
            self._read_input
            and self._pending_line_count
            and time.monotonic() < self._line_deadline_s
        ):
            if not self.read_events():
                time.sleep(_POLL_INTERVAL_S)


@contextmanager
def suppress_terminal_input() -> Iterator[Terminal]:
    """Yield a `Terminal`. Input in this context is neither echoed nor left for the shell."""
    with _capture_input() as read_input:
        terminal = Terminal(read_input, supports_bracketed_paste=sys.platform != "win32")
        try:
            yield terminal
        finally:
            terminal.wait_for_lines()


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _capture_input() -> Iterator[InputReader | None]:
        try:
            yield _read_console_input  # the console echoes only while a program reads a line
        finally:
            _read_console_input()

    def _read_console_input() -> bytes:
        console_input = b""
        while msvcrt.kbhit():
            console_input += msvcrt.getch()
        return strip_console_keys(console_input)

else:
    import termios

    @contextmanager
    def _capture_input() -> Iterator[InputReader | None]:
        descriptor = _open_terminal()
        if descriptor is None:
            yield None
            return
        original_attributes, raw_attributes = (
            termios.tcgetattr(descriptor),
            termios.tcgetattr(descriptor),
        )
        raw_attributes[3] &= ~(termios.ECHO | termios.ICANON)
        raw_attributes[6][termios.VMIN] = raw_attributes[6][termios.VTIME] = 0  # non-blocking reads
        # Disable Ctrl+Z: a resumed agent would receive every key typed in the shell meanwhile.
        raw_attributes[6][termios.VSUSP] = os.fpathconf(descriptor, "PC_VDISABLE")
        try:
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, raw_attributes)
            _write_control_sequence(descriptor, _ENABLE_REPORTS)
            yield lambda: os.read(descriptor, 65536)
        finally:
            if os.isatty(descriptor):  # false after the terminal window is closed
                _write_control_sequence(descriptor, _DISABLE_REPORTS)
                termios.tcflush(descriptor, termios.TCIFLUSH)
                termios.tcsetattr(descriptor, termios.TCSANOW, original_attributes)
            os.close(descriptor)

    def _open_terminal() -> int | None:
        """Return a terminal descriptor, or None. Input accumulates even if stdin is redirected."""
        if os.isatty(0):
            return os.dup(0)
        try:
            descriptor = os.open("/dev/tty", os.O_RDWR)
        except OSError:
            return None
        if os.tcgetpgrp(descriptor) == os.getpgrp():
            return descriptor
        os.close(descriptor)  # a background job must not access the terminal
        return None

    def _write_control_sequence(descriptor: int, sequence: bytes) -> None:
        with suppress(OSError):  # standard input may be open for reading only
            os.write(descriptor, sequence)
