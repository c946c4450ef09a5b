"""Convert an event log, with one row per press or release, to one row per key."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from capture.files import header
from capture.files.errors import NoTimingsError
from capture.files.header import (
    ColumnsByMeasure,
    EventColumns,
    TimingColumn,
    TimingMeasure,
    find_columns,
)
from capture.files.key_labels import RETURN, decode_key
from capture.files.numbers import DecimalMark, parse_numbers
from capture.files.sheet import Sheet

_PRESS_VALUES = r"(?:on|key)?[._ -]?(?:press(?:ed)?|down)|p|d|kd"
_RELEASE_VALUES = r"(?:on|key)?[._ -]?(?:released?|up)|r|u|ku"
# If Shift is released first, pynput reports the press as `!` and the release as `1`.
_US_UNSHIFTED = str.maketrans('~!@#$%^&*()_+{}|:"<>?', "`1234567890-=[]\\;',./")
_RELEASE_COLUMN = "The release time of this key"


def pair_events(
    sheet: Sheet, columns: EventColumns, user_column: int, mark: DecimalMark
) -> tuple[Sheet, ColumnsByMeasure, list[str]]:
    """Return the press rows with a release column appended, their timing columns, and notes.

    A press is paired with the same user's next event for that key, if that is a release.
    Otherwise its release time is empty, which makes its attempt unusable.
    """
    is_press, is_release = _classify_events(sheet, columns.event)
    key_codes, labels = pd.factorize(sheet.get_text(columns.key))
    keys = np.array([(decode_key(label) or label).translate(_US_UNSHIFTED) for label in labels])
    streams = pd.DataFrame({"user": sheet.get_text(user_column), "key": keys[key_codes]})
    stream = streams.groupby(["user", "key"], sort=False).ngroup().to_numpy()

    order = _sort_events(sheet, columns, user_column, mark)
    order = order[(is_press | is_release)[order]]
    order = order[np.argsort(stream[order], kind="stable")]
    current_rows, next_rows = order[:-1], order[1:]
    is_paired = (
        is_press[current_rows] & is_release[next_rows] & (stream[current_rows] == stream[next_rows])
    )
    release_row = np.full(len(stream), -1)
    release_row[current_rows[is_paired]] = next_rows[is_paired]

    notes = []
    if ignored_count := len(stream) - is_press.sum() - is_paired.sum():
        notes.append(f"Ignored {ignored_count:,} events that are neither a press nor its release.")
    releases = sheet.cells[columns.time.index].take(pa.array(release_row, mask=release_row < 0))
    release_column = TimingColumn(len(sheet.header), _RELEASE_COLUMN, "", columns.time.unit)
    sheet = sheet.append_column(_RELEASE_COLUMN, releases)

    # Many loggers stop at the press of Return, so it delimits attempts but has no hold time.
    is_return = is_press & (keys[key_codes] == RETURN)
    if 2 * (release_row[is_return] >= 0).sum() < is_return.sum():
        notes.append("Return is not timed, because its release is not in the log.")
        if not find_columns(header.REPETITION_NAMES, sheet.header):
            attempt = pd.Series(is_return).groupby(streams["user"]).cumsum()
            sheet = sheet.append_column("attempt", pa.array(attempt))
        is_press = is_press & ~is_return
    timings = {TimingMeasure.PRESS: [columns.time], TimingMeasure.RELEASE: [release_column]}
    return sheet.filter_rows(is_press), timings, notes


def _classify_events(sheet: Sheet, column: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the masks of the press rows and of the release rows."""
    patterns = (_PRESS_VALUES, _RELEASE_VALUES)
    if header.normalise_column_name(sheet.header[column]) in header.IS_PRESSED_NAMES:
        patterns = ("1|true", "0|false")
    codes, values = pd.factorize(sheet.get_text(column))
    is_press, is_release = (
        pd.Series(values, dtype=str).str.fullmatch(pattern, case=False).to_numpy(bool)[codes]
        for pattern in patterns
    )
    if not (is_press.any() and is_release.any()):
        missing = "release (or up)" if is_press.any() else "press (or down)"
        raise NoTimingsError(
            f"{sheet.name}: no value in the column {sheet.header[column]} is {missing}. "
            "An event log needs both events for each key."
        )
    return is_press, is_release


def _sort_events(
    sheet: Sheet, columns: EventColumns, user_column: int, mark: DecimalMark
) -> NDArray[np.intp]:
    """Return row indices by attempt and time, or in file order if attempts are not labelled."""
    repetition = find_columns(header.REPETITION_NAMES, sheet.header)[:1]
    if not repetition:
        return np.arange(len(sheet.lines))
    sitting = find_columns(header.SITTING_NAMES, sheet.header)[:1]
    labels = pd.DataFrame({c: sheet.get_text(c) for c in (user_column, *sitting, *repetition)})
    attempt = labels.groupby(list(labels), sort=False).ngroup().to_numpy()
    return np.lexsort((parse_numbers(sheet, [columns.time], mark)[:, 0], attempt))
