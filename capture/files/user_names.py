"""Find the user column, and normalise user names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from capture.files import header
from capture.files.errors import MissingUserColumnError, UnreadableFileError
from capture.files.header import find_columns
from capture.files.sheet import Sheet

# Exports put an apostrophe before a name that a spreadsheet would run as a formula.
_FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@])")


def find_user_column(
    sheet: Sheet, column_name: str | None, user: str | None
) -> tuple[int | None, list[str]]:
    """Return the user column's index, and notes. It may be absent (None) only if `user` is set."""
    indices = find_columns(
        [header.normalise_column_name(column_name)] if column_name else header.USER_NAMES,
        sheet.header,
    )
    if not indices and user and not column_name:
        return None, []
    if not indices:
        expected = repr(column_name) if column_name else "user, subject or participant"
        error_type = UnreadableFileError if column_name else MissingUserColumnError
        raise error_type(
            f"{sheet.name}: no column is named {expected}. The header starts "
            f"{', '.join(sheet.header[:5])}. Give the one that says who typed with "
            "--user-column NAME."
        )
    notes = [
        f"Users read from {sheet.header[indices[0]]}, not {sheet.header[other]}. "
        "--user-column chooses another column."
        for other in indices[1:2]
    ]
    return indices[0], notes


def assign_user(sheet: Sheet, column: int | None, user: str) -> tuple[Sheet, int]:
    """Return the sheet with a user column that names `user`, and the index of that column.

    `column` is the file's own user column, if any. It must not name anybody else.
    """
    if column is None:
        names = pa.repeat(pa.scalar(user, pa.string()), len(sheet.lines))
        return sheet.append_column("user", names), len(sheet.header)
    for name, line in zip(sheet.get_text(column), sheet.lines, strict=True):
        if name and name.casefold() != user.casefold():
            raise UnreadableFileError(
                f"{sheet.name}, line {line}: the column {sheet.header[column]} names {name!r}, but "
                f"--user is {user!r}. Leave out --user, or remove that column."
            )
    return sheet, column


def normalise_user_names(sheet: Sheet, column: int) -> Sheet:
    """Return the sheet with the names in `column` in NFC form, without formula guards."""
    codes, unique_names = pd.factorize(sheet.get_text(column))
    names = [unicodedata.normalize("NFC", _FORMULA_GUARD.sub("", name)) for name in unique_names]
    cleaned = pa.array(names, pa.string()).take(codes)
    return replace(sheet, cells=sheet.cells.set_column(column, sheet.header[column], cleaned))


def describe_similar_names(users: Iterable[str]) -> list[str]:
    """Return a note on the first two names that differ only in case or Unicode form."""
    first_spelling: dict[str, str] = {}
    for name in dict.fromkeys(users):
        first = first_spelling.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if first != name:
            return [f"{first!r} and {name!r} may be one name, spelled in two ways."]
    return []
