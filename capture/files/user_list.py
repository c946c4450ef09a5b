"""Read a list of user names and aliases, in any format that holds timings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from capture.files.errors import UnreadableFileError
from capture.files.formats import TableLayout, read_sheets
from capture.files.header import find_columns, normalise_column_name
from capture.files.non_data_rows import find_repeated_headers
from capture.files.sheet import Sheet
from capture.files.user_names import normalise_user_names

# In order of preference, so that a login name wins over an address, and that over a full name.
_USER_HEADINGS = (
    *("user", "users", "username", "login", "loginname", "logonname", "userlogonname"),
    *("samaccountname", "account", "accountname", "userid", "loginid", "uid", "userprincipalname"),
    *("upn", "email", "emailaddress", "mail", "primaryemail", "workemail", "name"),
)
# Recognised as a heading, so that it is never invited, but not a login name.
_OTHER_HEADINGS = ("fullname", "displayname", "firstname", "lastname", "surname", "id")
_NO_HEADER = ("(no heading)",)


@dataclass(frozen=True)
class UserList:
    """`users` has each name with its aliases. `notes` says which columns and lines were read.

    `extra_cells` has each user's text in the extra columns, empty where a column is missing.
    """

    users: list[tuple[str, tuple[str, ...]]]
    notes: list[str]
    extra_cells: list[tuple[str, ...]]


def read_user_list(
    name: str,
    content: bytes,
    encoding: str | None = None,
    user_column: str | None = None,
    extra_headings: Mapping[str, Sequence[str]] | None = None,
) -> UserList:
    """Read one name per line, or a table with a user column and any `alias` columns.

    `extra_headings` maps the label of each further column to its headings, in order of preference.
    Raise `UnreadableFileError` for any faulty row, so that no part of a faulty list is used.
    """
    headings = (normalise_column_name(user_column),) if user_column else _USER_HEADINGS
    layout = TableLayout(partial(_score_header, headings), ",;\t|", _NO_HEADER)
    sheets = read_sheets(name, content, encoding, layout)
    if len(sheets) > 1:
        raise UnreadableFileError(
            f"{sheets[0].name} and {sheets[1].name} both list names. Keep only one worksheet."
        )
    if not sheets:
        raise UnreadableFileError(f"{name}: found no column named {user_column or 'user'}.")
    [sheet] = sheets
    extra_indices = {
        label: find_columns(candidates, sheet.header)[:1]
        for label, candidates in (extra_headings or {}).items()
    }
    if tuple(sheet.header) == _NO_HEADER and not user_column:
        _require_plain_list(sheet)
        user_index, alias_indices = 0, []
        notes = ["The list has no heading row, so every line is a name."]
    else:
        user_index = _find_user_index(sheet, headings, user_column)
        alias_indices = [
            index
            for index, heading in enumerate(sheet.header)
            if _is_alias_heading(heading) and index != user_index
        ]
        notes = _describe_columns(sheet, user_index, {"Aliases": alias_indices, **extra_indices})
    rows = _read_rows(sheet, user_index)
    return UserList(
        [(row[user_index], tuple(row[i] for i in alias_indices if row[i])) for row in rows],
        notes,
        [tuple(row[each[0]] if each else "" for each in extra_indices.values()) for row in rows],
    )


def _score_header(headings: Sequence[str], cells: Sequence[str]) -> int:
    """Score a row by its known headings. Of equal rows, a table's beats a one-cell title."""
    known_count = len(find_columns(list({*headings, *_USER_HEADINGS, *_OTHER_HEADINGS}), cells))
    if not known_count:
        return 0
    has_several_cells = sum(bool(cell.strip()) for cell in cells) > 1
    return 2 * (known_count + any(map(_is_alias_heading, cells))) + has_several_cells


def _is_alias_heading(heading: str) -> bool:
    return heading.casefold().startswith("alias")


def _find_user_index(sheet: Sheet, headings: Sequence[str], user_column: str | None) -> int:
    indices = find_columns(headings, sheet.header)
    if not indices:
        raise UnreadableFileError(
            f"{sheet.name}: no column is named {user_column or 'user'}. Give the one that holds "
            f"login names with --user-column NAME. The header is {', '.join(sheet.header[:10])}."
        )
    if len(sheet.header) == 1 and len(sheet.lines) and sheet.lines[0] - 2 in sheet.title_lines:
        raise UnreadableFileError(
            f"{sheet.name}, line {sheet.lines[0] - 1}: {sheet.header[0]!r} may be a heading or a "
            "name. Make the heading `user` the first line."
        )
    return indices[0]


def _require_plain_list(sheet: Sheet) -> None:
    """Raise `UnreadableFile` if a list with no known heading has more columns, or a heading."""
    if sheet.overlong_lines:
        raise UnreadableFileError(
            f"{sheet.name}, line {sheet.overlong_lines[0]}: a list with several columns needs a "
            "heading row with a `user` column. --user-column NAME chooses another heading."
        )
    names = [name for name in sheet.get_text(0) if name]
    if len(names) > 2 and "@" not in names[0] and all("@" in name for name in names[1:]):
        raise UnreadableFileError(
            f"{sheet.name}: {names[0]!r} may be a heading or a name. Make the heading `user` the "
            "first line."
        )


def _describe_columns(
    sheet: Sheet, user_index: int, indices_by_label: Mapping[str, Sequence[int]]
) -> list[str]:
    used_indices = {user_index}.union(*indices_by_label.values())
    details = {
        **{
            f"{label} are read from": [sheet.header[index] for index in indices]
            for label, indices in indices_by_label.items()
        },
        "Columns ignored": [h for i, h in enumerate(sheet.header) if h and i not in used_indices],
        "Lines skipped above the heading": list(map(str, sheet.title_lines)),
    }
    return [
        f"Names are read from the column {sheet.header[user_index]}.",
        *(f"{label}: {', '.join(items)}." for label, items in details.items() if items),
    ]


def _read_rows(sheet: Sheet, user_index: int) -> list[list[str]]:
    if sheet.overlong_lines:
        raise UnreadableFileError(
            f"{sheet.name}, line {sheet.overlong_lines[0]}: the row has more cells than the header."
        )
    sheet = normalise_user_names(sheet.filter_rows(~find_repeated_headers(sheet)), user_index)
    rows = []
    columns = [sheet.get_text(index) for index in range(len(sheet.header))]
    for line, *cells in zip(sheet.lines, *columns, strict=True):
        if cells[user_index]:
            rows.append(cells)
        elif any(cells):
            raise UnreadableFileError(f"{sheet.name}, line {line}: the row has no name.")
    return rows
