"""The errors that the reader raises."""

from typing import override


class UnreadableFileError(ValueError):
    """A file cannot be read as attempts. The message gives the cause, and is shown to users."""

    def format_message(self, *, has_user_option: bool) -> str:
        """Return the message for a command or form that does or does not offer `--user`."""
        return str(self)


class NoTimingsError(UnreadableFileError):
    """A file has no timing columns. In a directory, such a file is skipped."""


class UnsupportedFormatError(NoTimingsError):
    """A file is in a recognisable format that the reader does not take, such as JSON."""


class MissingUserColumnError(UnreadableFileError):
    """A file has no recognised user column, and the caller gave no `user` or `user_column`."""

    @override
    def format_message(self, *, has_user_option: bool) -> str:
        advice = " If one person typed every row, give --user NAME instead."
        return f"{self}{advice if has_user_option else ''}"
