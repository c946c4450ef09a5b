from capture.agent import terminal as terminal_module
from capture.agent.terminal import Terminal


def test_wait_for_lines_consumes_only_expected_lines(monkeypatch):
    monkeypatch.setattr(terminal_module, "MAX_TERMINAL_LAG_S", 60)
    chunks = [b"", b"abc", b"", b"def\nabc", b"", b"def\n", b"the next command"]
    terminal = Terminal(lambda: chunks.pop(0))
    terminal.expect_line()
    terminal.expect_line()

    terminal.wait_for_lines()

    assert chunks == [b"the next command"]


def test_wait_for_lines_times_out(monkeypatch):
    monkeypatch.setattr(terminal_module, "MAX_TERMINAL_LAG_S", 0.03)
    chunks = [b""] * 100
    terminal = Terminal(chunks.pop)
    terminal.expect_line()

    terminal.wait_for_lines()

    assert len(chunks) > 90


def test_read_events_classifies_input_without_text():
    terminal = Terminal(lambda: b"secret\n\x1b[O\x1b[I\x1b[200~two\nlines\x1b[201~")

    assert terminal.read_events() == ["typed", "line", "unfocused", "focused", "pasted"]
