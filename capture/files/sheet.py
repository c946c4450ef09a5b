"""A table of cells under a header, independent of the file format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capture.files import limits

_ROWS_PER_BATCH = 2_000

NumberedRow = tuple[int, Sequence[str]]
"""A line number, and the cells that start on that line."""


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    cells: pa.Table
    """A column for each name in the header: numbers or trimmed text, and null where empty."""
    lines: NDArray[np.int64]
    overlong_lines: list[int] = field(default_factory=list)
    """Lines with more cells than the header, whose values may be in the wrong columns."""
    title_lines: list[int] = field(default_factory=list)
    """Non-empty lines above the header."""

    def get_text(self, column: int) -> NDArray[np.object_]:
        """Return `column` as (rows,) strings, with "" for an empty cell."""
        return np.asarray(self.cells[column].cast(pa.string()).fill_null(""), dtype=object)

    def filter_rows(self, rows: NDArray[np.bool_]) -> Sheet:
        """Return the sheet with only the rows that the mask `rows` selects."""
        if rows.all():
            return self
        return replace(self, cells=self.cells.filter(rows), lines=self.lines[rows])

    def append_column(self, name: str, values: pa.Array | pa.ChunkedArray) -> Sheet:
        """Return a copy with `values` as its last column."""
        cells = self.cells.append_column(name, values)
        return replace(self, header=[*self.header, name], cells=cells)


def build_sheet(name: str, header: Sequence[str], rows: Iterable[NumberedRow]) -> Sheet:
    """Build a sheet from rows of any length, in batches to limit memory use."""
    header = [cell.strip() for cell in header]
    while not header[-1]:
        header.pop()
    width = len(header)
    limits.enforce_limit(limits.MAX_COLUMNS, width, "columns", name)

    lines: list[int] = []
    overlong_lines: list[int] = []
    batches: list[pa.Array] = []
    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        for index, (line, cells) in enumerate(batch):
            lines.append(line)
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    overlong_lines.append(line)
                batch[index] = line, [*cells[:width], *[""] * (width - len(cells))]
        limits.enforce_limit(limits.MAX_CELLS, len(lines) * width, "cells", name)
        flat = list(chain.from_iterable(cells for _, cells in batch))
        batches.append(trim_cells(pa.array(flat, pa.string())))

    starts = [np.arange(0, len(batch), width) for batch in batches]
    columns = [
        pa.chunked_array(
            [batch.take(start + column) for batch, start in zip(batches, starts, strict=True)],
            pa.string(),
        )
        for column in range(width)
    ]
    table = pa.table(columns, names=header)
    return Sheet(name, header, table, np.array(lines, dtype=np.int64), overlong_lines)


def trim_cells(text: pa.Array) -> pa.Array:
    """Return `text` without surrounding whitespace, with null for empty strings."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)
