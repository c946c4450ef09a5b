"""Attempts as parsed from a sheet, before unit detection and validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError
from capture.files.header import TimingColumn
from capture.files.key_labels import KeyCharacters
from capture.files.numbers import DecimalMark, parse_numbers
from capture.files.sheet import Sheet
from capture.timings import MAX_KEYS, MIN_KEYS

_MAX_QUOTE_LENGTH = 30


@dataclass(frozen=True)
class CrossCheck:
    """An equation between redundant columns, and its (n,) residual in the file's unit."""

    equation: str
    error: NDArray[np.float64]


@dataclass(frozen=True)
class RawAttempts:
    keys: NDArray[np.float64]
    """(n, K, 2) in the file's unit, the first press at 0."""
    rows: NDArray[np.intp]
    """(n, K) the sheet row that each key came from."""
    faults: dict[int, tuple[int, str]]
    """For each attempt already known to be unusable, its sheet row and error message."""
    characters: KeyCharacters
    cross_checks: list[CrossCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class TimingCellReader:
    """Parses timing columns, and records each row's first invalid cell in `faults`."""

    def __init__(self, sheet: Sheet, mark: DecimalMark) -> None:
        self.sheet = sheet
        self.columns_read: list[TimingColumn] = []
        self._mark = mark
        self.faults = {
            int(row): f"The row has more cells than the header's {len(sheet.header)}."
            for row in np.flatnonzero(np.isin(sheet.lines, sheet.overlong_lines))
        }

    def read(self, columns: Sequence[TimingColumn]) -> NDArray[np.float64]:
        """Return (rows, columns) values in the file's unit, with NaN for invalid cells."""
        self.columns_read += columns
        values = parse_numbers(self.sheet, columns, self._mark)
        is_missing = np.isnan(values)
        for row in np.flatnonzero(is_missing.any(axis=1)).tolist():
            if row not in self.faults:
                column = columns[is_missing[row].argmax()]
                cell = self.sheet.cells[column.index][row].as_py()
                self.faults[row] = (
                    f"{column.name} is empty."
                    if cell is None
                    else f"{column.name} is {str(cell)[:_MAX_QUOTE_LENGTH]!r}, not a finite number."
                )
        return values

    def is_padding(self, column: TimingColumn) -> bool:
        """Return whether `column` holds only placeholders: 0, -1 or no number."""
        values = parse_numbers(self.sheet, [column], self._mark)
        return bool((np.isnan(values) | np.isin(values, (0, -1))).all())

    def build_row_attempts(
        self,
        keys: NDArray[np.float64],
        characters: KeyCharacters,
        cross_checks: Sequence[CrossCheck] = (),
        notes: Sequence[str] = (),
    ) -> RawAttempts:
        """Wrap (n, K, 2) `keys` from a sheet that has one row per attempt."""
        rows = np.broadcast_to(np.arange(len(keys))[:, None], keys.shape[:2])
        faults = {row: (row, message) for row, message in self.faults.items()}
        return RawAttempts(keys, rows, faults, characters, list(cross_checks), list(notes))


def require_key_count(file: str, count: int, advice: str = "") -> None:
    """Raise `UnreadableFileError`, with `advice` appended, if `count` is out of range."""
    if not MIN_KEYS <= count <= MAX_KEYS:
        raise UnreadableFileError(
            f"{file}: an attempt needs {MIN_KEYS} to {MAX_KEYS} keys, but these have {count:,}."
            + advice
        )
