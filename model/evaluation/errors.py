"""Errors of the evaluation package."""


class InsufficientDataError(ValueError):
    """The data has too few users or attempts to evaluate. The message says what is missing."""
