"""Shared input checks, and the formatting of Pydantic's errors."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from keyatlas.core.errors import InvalidInputError

MAX_REPORTED_ERRORS = 3
MAX_SEQ = 2**62


def format_validation_errors(errors: Sequence[Mapping[str, Any]]) -> str:
    """Return a sentence for each invalid field. It omits the value, which could be a secret."""
    sentences = []
    for error in errors[:MAX_REPORTED_ERRORS]:
        location = ".".join(str(part) for part in error["loc"] if part != "body")
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        sentences.append(f"{location}: {message}." if location else f"{message}.")
    return " ".join(sentences)


def parse_seq(text: str) -> int | None:
    """Return the sequence number in a link's `text`, or None if it is not a valid one."""
    is_valid = text.isascii() and text.isdigit() and len(text) < len(str(MAX_SEQ))
    return int(text) if is_valid else None


def check_period(start: datetime | None, end: datetime | None) -> None:
    """Raise `InvalidInputError` if `end` is not after `start`. Either may be None."""
    if start and end and end <= start:
        raise InvalidInputError("The period must end after it starts.")


def parse_time_zone(name: str) -> ZoneInfo:
    """Return the IANA time zone `name`. Raise `InvalidInputError` if it is unknown."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InvalidInputError(
            f"{name!r} is not a time zone. Give one like Europe/Vilnius."
        ) from error
