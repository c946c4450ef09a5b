"""Detect a sheet's shape from its header, and parse its attempts."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from capture.files import header
from capture.files.errors import NoTimingsError, UnreadableFileError
from capture.files.events import pair_events
from capture.files.header import ColumnsByMeasure, TimingMeasure, find_columns
from capture.files.intervals import parse_interval_rows
from capture.files.key_labels import KeyCharacters
from capture.files.non_data_rows import drop_non_data_rows
from capture.files.numbers import (
    DecimalMark,
    convert_timestamps,
    detect_decimal_mark,
    require_scalar_cells,
)
from capture.files.ordering import LabelArray
from capture.files.press_release import (
    drop_modifier_rows,
    hide_empty_attempt_columns,
    parse_attempt_rows,
    parse_key_rows,
)
from capture.files.raw_attempts import TimingCellReader
from capture.files.sheet import Sheet
from capture.files.table import RowFault
from capture.files.units import TimeUnit, choose_unit
from capture.files.user_names import assign_user, find_user_column, normalise_user_names
from capture.files.validation import validate_attempts

_MAX_LISTED_COLUMNS = 8


@dataclass(frozen=True)
class SheetAttempts:
    """The n attempts of one sheet, with unparsed sitting and repetition labels."""

    name: str
    user: LabelArray
    sitting: LabelArray
    repetition: LabelArray
    keys_ms: NDArray[np.float64]
    characters: KeyCharacters
    lines: NDArray[np.int64]
    faults: list[RowFault]
    notes: list[str]
    has_row_per_key: bool


def parse_sheet(
    sheet: Sheet,
    unit: TimeUnit | None,
    decimal: DecimalMark | None,
    user_column: str | None,
    user_name: str | None,
) -> SheetAttempts | None:
    """Return the sheet's validated attempts, or None if it has no data rows."""
    timings = header.find_timing_columns(sheet.header)
    counts = {measure: len(timings.get(measure, ())) for measure in TimingMeasure}
    press_release_count = min(counts[TimingMeasure.PRESS], counts[TimingMeasure.RELEASE])
    has_intervals = max(counts[TimingMeasure.HOLD], counts[TimingMeasure.PRESS_TO_RELEASE]) > 1
    events = (
        None if press_release_count or has_intervals else header.find_event_columns(sheet.header)
    )
    candidates = list(chain.from_iterable(header.find_column_families(sheet.header).values()))
    key_columns = [events.time] if events else _flatten_columns(timings)
    ignored = [] if events else [column.name for column in candidates if column not in key_columns]
    if len(sheet.lines):
        require_scalar_cells(
            sheet, key_columns if press_release_count > 1 or has_intervals else candidates
        )
    if not (press_release_count or has_intervals or events):
        error_type = (
            UnreadableFileError if len(timings) > 1 or len(key_columns) > 4 else NoTimingsError
        )
        raise error_type(
            f"{sheet.name}: the header has neither a hold (H) column for each key, nor both "
            f"press and release times. {_describe_ignored_columns(ignored)}".strip()
        )
    has_row_per_key = press_release_count <= 1 and not has_intervals

    user_index, notes = find_user_column(sheet, user_column, user_name)
    sheet, non_data_notes = drop_non_data_rows(sheet, user_index)
    if user_name:
        sheet, user_index = assign_user(sheet, user_index, user_name)
    assert user_index is not None
    sheet = convert_timestamps(normalise_user_names(sheet, user_index), key_columns)
    sheet, modifier_notes = drop_modifier_rows(sheet) if has_row_per_key else (sheet, [])
    if not len(sheet.lines):
        return None
    sheet, empty_columns = hide_empty_attempt_columns(sheet) if has_row_per_key else (sheet, [])
    notes += [f"Ignored the column {name}, which is empty in every row." for name in empty_columns]
    mark = decimal or detect_decimal_mark(sheet, key_columns)
    if ignored:
        notes.append(_describe_ignored_columns(ignored))
    if events:
        sheet, timings, event_notes = pair_events(sheet, events, user_index, mark)
        notes += event_notes
        if not len(sheet.lines):
            return None

    cells = TimingCellReader(sheet, mark)
    if has_row_per_key:
        raw_attempts = parse_key_rows(cells, timings, user_index, empty_columns)
    elif press_release_count > 1:
        raw_attempts = parse_attempt_rows(cells, timings)
    else:
        raw_attempts = parse_interval_rows(cells, timings)
    if len(raw_attempts.faults) == len(raw_attempts.keys):
        row, message = raw_attempts.faults[0]
        raise build_no_usable_attempt_error(RowFault(sheet.name, int(sheet.lines[row]), message))

    first_rows = raw_attempts.rows.min(axis=1)
    user = sheet.get_text(user_index)[first_rows]
    unit_choice = choose_unit(sheet.name, raw_attempts.keys, unit, _get_header_unit(cells))
    validated = validate_attempts(sheet, raw_attempts, unit_choice, has_user=user != "")
    return SheetAttempts(
        name=sheet.name,
        user=user,
        sitting=_read_labels(sheet, header.SITTING_NAMES)[first_rows],
        repetition=_read_labels(sheet, header.REPETITION_NAMES)[first_rows],
        keys_ms=validated.keys_ms,
        characters=raw_attempts.characters,
        lines=sheet.lines[first_rows],
        faults=list(validated.faults.values()),
        notes=[unit_choice.note, *raw_attempts.notes, *notes, *non_data_notes, *modifier_notes],
        has_row_per_key=has_row_per_key,
    )


def build_no_usable_attempt_error(first: RowFault) -> UnreadableFileError:
    """Return the error for a file whose attempts are all invalid, citing the `first` fault."""
    return UnreadableFileError(f"{first} No other attempt in the file is usable either.")


def _describe_ignored_columns(names: list[str]) -> str:
    if not names:
        return ""
    listed = ", ".join(names[:_MAX_LISTED_COLUMNS]) + ", ..." * (len(names) > _MAX_LISTED_COLUMNS)
    return f"Ignored, as not recognised as the column of a key: {listed}."


def _flatten_columns(timings: ColumnsByMeasure) -> list[header.TimingColumn]:
    return [column for columns in timings.values() for column in columns]


def _get_header_unit(cells: TimingCellReader) -> TimeUnit | None:
    units = {column.unit for column in cells.columns_read}
    if {"s", "ms"} <= units:
        raise UnreadableFileError(
            f"{cells.sheet.name}: the header has columns in seconds and columns in milliseconds. "
            "Convert them to one unit."
        )
    return units.pop() if len(units) == 1 else None


def _read_labels(sheet: Sheet, names: tuple[str, ...]) -> LabelArray:
    indices = find_columns(names, sheet.header)
    return sheet.get_text(indices[0]) if indices else np.full(len(sheet.lines), "", dtype=object)
