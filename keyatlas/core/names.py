"""Validation and comparison of user and account names."""

import unicodedata
from collections.abc import Sequence

from keyatlas.core.errors import InvalidInputError

MAX_NAME_LENGTH = 256


def normalise_name(name: str) -> str:
    """Return the form in which names are compared: stripped, case-folded and NFC.

    Case is ignored, or typing `JSmith` for `jsmith` would avoid scoring.
    """
    return unicodedata.normalize("NFC", name.strip().casefold())


def validate_name(name: str) -> str:
    """Return `name` stripped and in NFC, or raise `InvalidInputError`."""
    name = unicodedata.normalize("NFC", name.strip())
    if not name:
        raise InvalidInputError("A name cannot be empty.")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInputError(f"A name can have at most {MAX_NAME_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidInputError(f"The name {name!r} has a line break or another control character.")
    return name


def format_name_list(names: Sequence[str], limit: int = 10) -> str:
    """Return the first `limit` names, separated by commas, and a count of the rest."""
    suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
