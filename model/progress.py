"""The callback through which long-running work reports its progress."""

from collections.abc import Callable

# Takes the stage, as text for display, and the completed fraction from 0 to 1.
Progress = Callable[[str, float], None]


def ignore_progress(stage: str, done: float) -> None:
    """Discard a progress report."""
