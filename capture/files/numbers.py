"""Parse timing cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError
from capture.files.header import TimingColumn
from capture.files.sheet import Sheet

DecimalMark = Literal["point", "comma"]

_MARKS: dict[DecimalMark, str] = {"point": ".", "comma": ","}
_OTHER_MARK: dict[DecimalMark, DecimalMark] = {"point": "comma", "comma": "point"}
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUP_SEPARATORS = " '\u00a0\u202f\u2019"
_ISO_TIMESTAMP = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"
_LIST = re.compile(r"[\[({]?\s*-?[\d.]+(?:[,;|\s]+-?[\d.]+){4,}\s*[\])}]?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[, ]\d{3})+(?:[.,]\d+)?")


def require_scalar_cells(sheet: Sheet, columns: Sequence[TimingColumn]) -> None:
    """Raise `UnreadableFile` if the first row has a list of numbers in one of `columns`."""
    for column in columns:
        cell = str(sheet.cells[column.index][0].as_py())
        if _LIST.fullmatch(cell) and not _GROUPED_NUMBER.fullmatch(cell):
            raise UnreadableFileError(
                f"{sheet.name}, line {sheet.lines[0]}: {column.name} holds a list of times in one "
                "cell. Give each key a column of its own (H.1, DD.1.2, ...) or a row of its own."
            )


def convert_timestamps(sheet: Sheet, columns: Sequence[TimingColumn]) -> Sheet:
    """Return the sheet with those of `columns` that hold ISO 8601 timestamps in Unix seconds."""
    table = sheet.cells
    for column in columns:
        cells = table[column.index]
        if not pa.types.is_string(cells.type):
            continue
        if pc.any(pc.match_substring_regex(cells[:10], _ISO_TIMESTAMP)).as_py():
            text = pd.Series(sheet.get_text(column.index), dtype=str).str.replace(",", ".")
            timestamps = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            seconds = (timestamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
            table = table.set_column(column.index, column.name, pa.array(seconds))
    return replace(sheet, cells=table)


def parse_numbers(
    sheet: Sheet, columns: Sequence[TimingColumn], mark: DecimalMark
) -> NDArray[np.float64]:
    """Return (rows, columns) values, with NaN for every cell that is not a finite number."""
    values = np.column_stack([_parse_column(sheet.cells[column.index], mark) for column in columns])
    values[~np.isfinite(values)] = np.nan
    return values


def _parse_column(cells: pa.ChunkedArray, mark: DecimalMark) -> NDArray[np.float64]:
    if mark == "point" or not pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(pa.float64(), safe=False))
    separators = f"[{_MARKS[_OTHER_MARK[mark]]}{_GROUP_SEPARATORS}]"
    cells = pc.replace_substring(cells, "\u2212", "-")
    grouped = _match_numbers(cells, rf"[1-9]\d{{0,2}}({separators}\d{{3}})+([{_MARKS[mark]}]\d*)?")
    if pc.any(grouped).as_py():
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, separators, ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    return np.asarray(numbers.cast(pa.float64()))


def detect_decimal_mark(sheet: Sheet, columns: Sequence[TimingColumn]) -> DecimalMark:
    """Return the decimal mark of `columns`, or raise `UnreadableFileError` if it is ambiguous.

    `0,25` and `1,234.5` identify the mark, and `1,234` does not.
    """
    text_columns = [sheet.cells[column.index] for column in columns]
    text_columns = [cells for cells in text_columns if pa.types.is_string(cells.type)]
    ambiguous: tuple[DecimalMark, pa.ChunkedArray] | None = None
    for cells in text_columns:
        votes = dict.fromkeys(_MARKS, 0)
        for mark, symbol in _MARKS.items():
            marked = cells.filter(pc.match_substring(cells, symbol))
            ambiguous_count = _count_matches(marked, rf"[1-9]\d{{0,2}}[{symbol}]\d{{3}}")
            votes[mark] += (
                _count_matches(
                    marked, rf"[\d{_MARKS[_OTHER_MARK[mark]]}{_GROUP_SEPARATORS}]*[{symbol}]\d+"
                )
                - ambiguous_count
            )
            votes[_OTHER_MARK[mark]] += _count_matches(
                marked, rf"\d{{1,3}}([{symbol}]\d{{3}}){{2,}}"
            )
            if ambiguous_count and not ambiguous:
                ambiguous = mark, cells
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if not ambiguous:
        return "point"

    mark, cells = ambiguous
    if not any(_count_matches(other, r"[1-9]\d*") for other in text_columns):
        return mark  # Every value has three decimals, and none is an integer.
    row = pc.index(pc.match_substring(cells, _MARKS[mark]), True).as_py()
    raise UnreadableFileError(
        f"{sheet.name}, line {sheet.lines[row]}: the {mark} in {cells[row].as_py()} may mark "
        f"decimals or thousands. Give --decimal {mark} for decimals, or "
        f"--decimal {_OTHER_MARK[mark]} for thousands."
    )


def _match_numbers(cells: pa.ChunkedArray, unsigned: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, f"^[-+]?{unsigned}$")


def _count_matches(cells: pa.ChunkedArray, unsigned: str) -> int:
    return int(pc.sum(_match_numbers(cells, unsigned), min_count=0).as_py())
