"""Parse delimited text, workbooks and Parquet into sheets."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from capture.files import limits
from capture.files.errors import NoTimingsError, UnreadableFileError, UnsupportedFormatError
from capture.files.header import score_header_row
from capture.files.sheet import NumberedRow, Sheet, build_sheet, trim_cells
from capture.files.workbook import read_workbook

_PARQUET_SIGNATURE, _ZIP_SIGNATURE, _XLS_SIGNATURE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
_MAX_HEADER_LENGTH = 100_000
_EXPORT_ADVICE = "Export the table as CSV, Excel or Parquet."
_UNSUPPORTED_SIGNATURES = {
    rb"SQLite format 3\x00": f"an SQLite database. {_EXPORT_ADVICE}",
    rb"(?s).{8}DUCK.\x00": f"a DuckDB database. {_EXPORT_ADVICE}",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "compressed. Unpack it.",
    rb"\x93NUMPY|\x80[\x02-\x05]": f"a NumPy or pickle file. {_EXPORT_ADVICE}",
    rb"%PDF-": f"a PDF document. {_EXPORT_ADVICE}",
}
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*\[')


@dataclass(frozen=True)
class TableLayout:
    """How to find one kind of table in a file."""

    score_header: Callable[[Sequence[str]], int]
    """Scores a row's cells. The first row with the highest score above 0 is the header."""
    delimiters: str
    default_header: tuple[str, ...] = ()
    """If not empty, text or a worksheet with no header is read under this one."""


_TIMINGS_LAYOUT = TableLayout(score_header_row, ",;\t| ")


def read_timing_sheets(name: str, content: bytes, encoding: str | None) -> list[Sheet]:
    """Return the file's tables of timings, or raise `NoTimings` if it has none."""
    sheets = read_sheets(name, content, encoding, _TIMINGS_LAYOUT)
    if not sheets:
        raise NoTimingsError(
            f"{name}: found no header that names timing columns. Expected holds and gaps "
            "(H.a, DD.a.b, ...), press and release times (press_1, release_1, ...) or an event "
            "log (key, event, timestamp)."
        )
    return sheets


def read_sheets(
    name: str, content: bytes, encoding: str | None, layout: TableLayout
) -> list[Sheet]:
    """Return the tables that match `layout`. The first bytes give the format, not the suffix."""
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, content):
            raise UnsupportedFormatError(f"{name}: this file is {description}")
    if content.startswith(_PARQUET_SIGNATURE):
        return _read_parquet_sheets(name, content, layout)
    if content.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return _read_workbook_sheets(name, content, layout)
    return _read_text_sheets(name, content, encoding, layout)


def _read_text_sheets(
    name: str, content: bytes, encoding: str | None, layout: TableLayout
) -> list[Sheet]:
    limits.enforce_limit(limits.MAX_ROWS, content.count(b"\n"), "rows", name)
    try:
        # `json.detect_encoding` works on any text: it follows the byte-order mark, or gives UTF-8.
        text = content.decode(encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except LookupError:
        raise UnreadableFileError(f"--encoding {encoding} is not a known text encoding.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableFileError(
            f"{name}, line {line}: this is not {error.encoding.upper()} text, Excel or Parquet. "
            "Save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 for a Western "
            "European Windows."
        ) from None
    if _JSON_START.match(text):
        raise UnsupportedFormatError(f"{name}: this file is JSON. {_EXPORT_ADVICE}")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    leading_lines = lines[: limits.MAX_TITLE_ROWS + 1]

    best_score, header_index, delimiter = 0, 0, ""
    for line_index, line_text in enumerate(leading_lines):
        # A table of one column has no delimiter, so any will do.
        for candidate in [
            character for character in layout.delimiters if character in line_text
        ] or [","]:
            cells = next(
                csv.reader([line_text[:_MAX_HEADER_LENGTH]], **_get_csv_options(candidate))
            )
            if (score := layout.score_header(cells)) > best_score:
                best_score, header_index, delimiter = score, line_index, candidate
    if best_score:
        rows = _iter_delimited_rows(name, lines[header_index:], header_index, delimiter)
        titles = [line_text.strip(layout.delimiters) for line_text in leading_lines[:header_index]]
        return [_build_titled_sheet(name, rows, titles)]
    if layout.default_header:
        delimiter = max(layout.delimiters, key="".join(leading_lines).count)
        rows = _iter_delimited_rows(name, lines, 0, delimiter)
        return [build_sheet(name, layout.default_header, rows)]
    return []


def _build_titled_sheet(name: str, rows: Iterator[NumberedRow], titles: Sequence[str]) -> Sheet:
    """Build a sheet from `rows`, the header first. `titles` has the text of each line above it."""
    title_lines = [line for line, title in enumerate(titles, 1) if title.strip()]
    return replace(build_sheet(name, next(rows)[1], rows), title_lines=title_lines)


def _get_csv_options(delimiter: str) -> dict[str, Any]:
    return {"delimiter": delimiter, "skipinitialspace": True}


def _iter_delimited_rows(
    name: str, lines: Iterable[str], skipped_count: int, delimiter: str
) -> Iterator[NumberedRow]:
    if delimiter == " ":
        lines = (line.replace("\t", " ") for line in lines)
    # Without `strict`, an unpaired quote would merge all following rows into one cell.
    reader = csv.reader((line + "\n" for line in lines), strict=True, **_get_csv_options(delimiter))
    line = skipped_count + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped_count + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFileError(
            f"{name}, line {line}: a cell is too long or its quotes do not pair up ({error})."
        ) from None


def _read_workbook_sheets(name: str, content: bytes, layout: TableLayout) -> list[Sheet]:
    unpacked_mb = _measure_unpacked_bytes(name, content) / 1e6
    limits.enforce_limit(limits.MAX_MEGABYTES, unpacked_mb, "MB once unpacked", name)
    grids = read_workbook(name, content, unpacked_mb)

    sheets, headerless_sheets = [], []
    for title, grid in grids.items():
        limits.enforce_limit(limits.MAX_CELLS, sum(map(len, grid)), "cells", name)
        text_mb = sum(map(len, chain.from_iterable(grid))) / 1e6
        limits.enforce_limit(limits.MAX_MEGABYTES, text_mb, "MB of text", name)
        sheet_name = name if len(grids) == 1 else f"{name} [{title}]"
        scores = [layout.score_header(cells) for cells in grid[: limits.MAX_TITLE_ROWS + 1]]
        if any(scores):
            header_index = scores.index(max(scores))
            rows = islice(enumerate(grid, 1), header_index, None)
            sheets.append(
                _build_titled_sheet(sheet_name, rows, list(map("".join, grid[:header_index])))
            )
        elif grid and layout.default_header:
            numbered_rows = enumerate(grid, 1)
            headerless_sheets.append(build_sheet(sheet_name, layout.default_header, numbered_rows))
    return sheets or headerless_sheets


def _measure_unpacked_bytes(name: str, content: bytes) -> int:
    if not content.startswith(_ZIP_SIGNATURE):
        return len(content)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UnreadableFileError(
            f"{name}: this is a damaged workbook or archive ({error})."
        ) from None
    if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
        raise UnsupportedFormatError(
            f"{name}: this file is a ZIP archive, not a workbook. Unpack it, and give the files."
        )
    return sum(member.file_size for member in archive.infolist())


def _read_parquet_sheets(name: str, content: bytes, layout: TableLayout) -> list[Sheet]:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        header, row_count = file.schema_arrow.names, file.metadata.num_rows
        limits.enforce_limit(limits.MAX_ROWS, row_count, "rows", name)
        limits.enforce_limit(limits.MAX_CELLS, row_count * len(header), "cells", name)
        if not layout.score_header(header):
            return []
        columns = [
            _cast_to_number_or_text(column) for column in _read_parquet(name, content).columns
        ]
    except (pa.ArrowException, OSError) as error:
        raise UnreadableFileError(f"{name}: this Parquet file is damaged ({error}).") from None
    return [Sheet(name, header, pa.table(columns, names=header), np.arange(1, row_count + 1))]


def _read_parquet(name: str, content: bytes) -> pa.Table:
    """Read the table with its text still dictionary-encoded, and check the decoded size."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    text_chunks = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    text_bytes = sum(chunk.total_uncompressed_size for chunk in text_chunks)
    limits.enforce_limit(limits.MAX_MEGABYTES, text_bytes / 1e6, "MB of text", name)

    encoded = {chunk.path_in_schema for chunk in text_chunks if chunk.has_dictionary_page}
    table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=list(encoded)).read()
    text_bytes = sum(
        pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
        for column in table.columns
        for array in column.chunks
        if pa.types.is_dictionary(array.type)
    )
    limits.enforce_limit(limits.MAX_MEGABYTES, text_bytes / 1e6, "MB of text", name)
    return table


def _cast_to_number_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(column.type) or pa.types.is_float64(column.type):
        return column
    try:
        # Casting through text keeps a float32 0.1491 from becoming 0.14910000562.
        return trim_cells(column.cast(pa.string()))
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # Lists and blobs are never read.
        return pa.nulls(len(column), pa.string())
