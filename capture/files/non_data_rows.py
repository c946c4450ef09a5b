"""Remove empty rows, comments, unit rows, footers and repeated headers from a sheet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capture.files.header import UNIT_WORDS
from capture.files.sheet import Sheet

_SUMMARY_LABELS = {"total", "totals", "grand total", "average"}
_MAX_LISTED_LINES = 10


def drop_non_data_rows(sheet: Sheet, user_column: int | None) -> tuple[Sheet, list[str]]:
    """Return the sheet's data rows, and a note that lists the non-empty lines dropped."""
    filled_count = np.sum([np.asarray(cells.is_valid()) for cells in sheet.cells.columns], axis=0)
    first_cell = sheet.get_text(0)
    users = (
        np.full(len(filled_count), "", object)
        if user_column is None
        else sheet.get_text(user_column)
    )

    is_non_data = find_repeated_headers(sheet)
    for row in np.flatnonzero(filled_count <= len(sheet.header) // 2):
        is_non_data[row] |= first_cell[row].startswith("#")
    for row in np.flatnonzero(filled_count)[:1]:
        is_non_data[row] |= _is_unit_row(sheet, row, users[row])
    for row in np.flatnonzero(filled_count)[::-1]:
        label = first_cell[row].casefold().rstrip(":")
        is_footer = (filled_count[row] == 1 and label) or label in _SUMMARY_LABELS
        # A row of a user seen earlier is never a footer: its missing times must be reported.
        if not is_non_data[row] and (not is_footer or (users[row] and users[row] in users[:row])):
            break
        is_non_data[row] = True

    notes = []
    if lines := sheet.lines[is_non_data].tolist():
        listed = ", ".join(map(str, lines[:_MAX_LISTED_LINES]))
        overflow = (
            f" and {len(lines) - _MAX_LISTED_LINES:,} more"
            if len(lines) > _MAX_LISTED_LINES
            else ""
        )
        notes.append(f"Skipped as a remark, footer or further header: line {listed}{overflow}.")
    return sheet.filter_rows((filled_count > 0) & ~is_non_data), notes


def find_repeated_headers(sheet: Sheet) -> NDArray[np.bool_]:
    """Mark the rows in which most cells, and at least two, equal their column's name."""
    match_count = np.zeros(len(sheet.lines), dtype=int)
    for name, cells in zip(sheet.header, sheet.cells.columns, strict=True):
        if pa.types.is_string(cells.type):
            match_count += np.asarray(pc.equal(cells, name).fill_null(False), dtype=bool)
    return match_count > max(1, len(sheet.header) // 2)


def _is_unit_row(sheet: Sheet, row: int, user: str) -> bool:
    cells = {str(cells[row].as_py() or "").strip("()[]-").lower() for cells in sheet.cells.columns}
    return not user.strip("-") and cells <= {"", *UNIT_WORDS}
