"""The wall clock. All stored times come from here, so that a test can shift them together."""

from datetime import UTC, datetime


def get_utc_now() -> datetime:
    """Return the current time, in UTC."""
    return datetime.now(UTC)
