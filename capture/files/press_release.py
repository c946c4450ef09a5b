"""Parse sheets of press and release times, with one row per attempt or one row per key."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capture.files import header
from capture.files.errors import UnreadableFileError
from capture.files.header import ColumnsByMeasure, TimingMeasure, find_columns
from capture.files.key_labels import RETURN, decode_key, decode_keys
from capture.files.key_order import align_columns_by_key, get_key_labels
from capture.files.raw_attempts import CrossCheck, RawAttempts, TimingCellReader, require_key_count
from capture.files.sheet import Sheet
from capture.files.texts import identify_text, require_undivided_attempts

_SIDE = "(?:[ _]?(?:left|right|l|r|gr|graph)[ _]?)?"
_MODIFIER = rf"(?:key\.)?{_SIDE}(?:shift|ctrl|control|alt|caps[ _]?lock|meta|cmd){_SIDE}"


def parse_attempt_rows(cells: TimingCellReader, timings: ColumnsByMeasure) -> RawAttempts:
    """Return one attempt per row, cross-checked against any hold columns."""
    file, presses, releases = (
        cells.sheet.name,
        timings[TimingMeasure.PRESS],
        timings[TimingMeasure.RELEASE],
    )
    if len(presses) != len(releases):
        raise UnreadableFileError(
            f"{file}: there are {len(presses)} press columns but {len(releases)} release columns."
        )
    require_key_count(file, len(presses))
    presses, releases = align_columns_by_key(presses, releases)
    keys = np.stack([cells.read(presses), cells.read(releases)], axis=2)

    holds = timings.get(TimingMeasure.HOLD, [])
    checks = []
    if sorted(column.key for column in holds) == sorted(column.key for column in presses):
        holds = align_columns_by_key(presses, holds)[1]
        errors = cells.read(holds) - (keys[..., 1] - keys[..., 0])
        checks = [
            CrossCheck(f"{hold.name} is not {release.name} - {press.name}", error)
            for hold, release, press, error in zip(holds, releases, presses, errors.T, strict=True)
        ]
    characters = decode_keys(get_key_labels(presses))
    return cells.build_row_attempts(keys - keys[:, :1, :1], characters, checks)


def drop_modifier_rows(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Return the sheet without rows for modifier keys, which recorders omit too, and a note."""
    for column in find_columns(header.KEY_NAMES, sheet.header)[:1]:
        is_modifier = pd.Series(sheet.get_text(column), dtype=str).str.fullmatch(
            _MODIFIER, case=False
        )
        if count := is_modifier.sum():
            note = f"Left out {count:,} rows for Shift and other modifiers, which are not timed."
            return sheet.filter_rows(~is_modifier.to_numpy()), [note]
    return sheet, []


def parse_key_rows(
    cells: TimingCellReader, timings: ColumnsByMeasure, user_column: int, empty_columns: list[str]
) -> RawAttempts:
    """Group one row per key into attempts of the most frequent length.

    `empty_columns` names the attempt label columns that were ignored, for the error message.
    """
    sheet = cells.sheet
    times = cells.read([timings[TimingMeasure.PRESS][0], timings[TimingMeasure.RELEASE][0]])
    position = _read_key_positions(sheet)
    attempt = _assign_attempt_indices(sheet, user_column, position)
    require_undivided_attempts(sheet, attempt, {column.index for column in cells.columns_read})
    # Loggers often write a key when it is released, so the rows' own order is not the keys'.
    row_order = np.lexsort((times[:, 0] if position is None else position, attempt))

    key_counts = np.bincount(attempt)
    # On a tie use the longer length, because truncated attempts are the more common fault.
    frequency = np.bincount(key_counts)
    key_count = int(np.flatnonzero(frequency == frequency.max())[-1])
    require_key_count(sheet.name, key_count, _describe_attempt_delimiters(empty_columns))
    key_offsets = np.minimum(np.arange(key_count), key_counts[:, None] - 1)
    rows = row_order[(key_counts.cumsum() - key_counts)[:, None] + key_offsets]

    faults: dict[int, tuple[int, str]] = {}
    for row, message in sorted(cells.faults.items()):
        faults.setdefault(int(attempt[row]), (row, message))
    for attempt_index in np.flatnonzero(key_counts != key_count).tolist():
        message = (
            f"Most attempts have {key_count} keys, but this one has {key_counts[attempt_index]}."
        )
        faults.setdefault(attempt_index, (rows[attempt_index].min(), message))
    if position is not None:
        for attempt_index in np.flatnonzero(~(np.diff(position[rows]) > 0).all(axis=1)).tolist():
            message = "A key position in this attempt is missing or repeated."
            faults.setdefault(attempt_index, (rows[attempt_index].min(), message))
    complete_indices = np.flatnonzero(key_counts == key_count)
    characters, is_other_text = identify_text(sheet, rows[complete_indices])
    for attempt_index in complete_indices[is_other_text].tolist():
        message = "The keys of this attempt differ from those of most attempts."
        faults.setdefault(attempt_index, (rows[attempt_index].min(), message))
    keys = times[rows]
    return RawAttempts(keys - keys[:, :1, :1], rows, faults, characters)


def hide_empty_attempt_columns(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Return the sheet with its entirely empty attempt label columns unnamed, and their names.

    Such a column would put all of a sitting's rows in one attempt. Without it, attempts are
    delimited by another label column, the key position or Return.
    """
    empty_indices = [
        index
        for index, name in enumerate(sheet.header)
        if header.normalise_column_name(name) in (*header.REPETITION_NAMES, "id")
        and sheet.cells[index].null_count == len(sheet.lines)
    ]
    names = ["" if index in empty_indices else name for index, name in enumerate(sheet.header)]
    return replace(sheet, header=names), [sheet.header[index] for index in empty_indices]


def _describe_attempt_delimiters(empty_columns: list[str]) -> str:
    if empty_columns:
        return (
            f" The column {empty_columns[0]} is empty in every row, so it does not separate the "
            "attempts. Fill it with each row's attempt number."
        )
    return (
        " With one row a key, a column named attempt or repetition, or a closing Return, must "
        "tell attempts apart."
    )


def _read_key_positions(sheet: Sheet) -> NDArray[np.float64] | None:
    for column in find_columns(header.POSITION_NAMES, sheet.header):
        codes, labels = pd.factorize(sheet.get_text(column))
        position = np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)[codes]
        if np.isfinite(position).mean() > 0.5:
            return position
    return None


def _assign_attempt_indices(
    sheet: Sheet, user_column: int, position: NDArray[np.float64] | None
) -> NDArray[np.int64]:
    """Return each row's attempt index, counted from 0 in order of first appearance."""
    sitting = find_columns(header.SITTING_NAMES, sheet.header)[:1]
    repetition = find_columns(header.REPETITION_NAMES, sheet.header)[:1] or [
        column
        for column in find_columns(["id"], sheet.header)
        if not pd.Index(sheet.get_text(column)).is_unique  # Unique ids identify rows.
    ]
    labels = pd.DataFrame({c: sheet.get_text(c) for c in (user_column, *sitting, *repetition)})
    attempt = labels.groupby(list(labels), sort=False).ngroup()
    if not repetition:
        starts = _find_attempt_starts(sheet, attempt, position)
        restarts = starts.groupby(attempt).cumsum()
        attempt = restarts.groupby([attempt, restarts], sort=False).ngroup()
    return np.asarray(attempt, dtype=np.int64)


def _find_attempt_starts(
    sheet: Sheet, group: pd.Series, position: NDArray[np.float64] | None
) -> pd.Series:
    """Mark the rows at which the key position restarts, or else those that follow a Return."""
    if position is not None:
        return pd.Series(position == np.nanmin(position))
    is_return = np.zeros(len(group), dtype=bool)
    for column in find_columns(header.KEY_NAMES, sheet.header)[:1]:
        codes, labels = pd.factorize(sheet.get_text(column))
        is_return = np.array([decode_key(label) == RETURN for label in labels])[codes]
    return pd.Series(is_return).groupby(group).shift(fill_value=False)
