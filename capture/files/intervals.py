"""Parse sheets of holds and gaps, with one row per attempt."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError
from capture.files.header import REPEATED_KEY_LABEL, ColumnsByMeasure, TimingMeasure
from capture.files.key_labels import decode_keys
from capture.files.key_order import (
    TimingColumns,
    get_key_labels,
    sort_by_digraph_chain,
    sort_by_key_number,
)
from capture.files.raw_attempts import CrossCheck, RawAttempts, TimingCellReader, require_key_count

# A gap is press to press, plus these multiples of the first key's hold and of the second's.
_HOLD_COEFFICIENTS = {
    TimingMeasure.PRESS_TO_PRESS: (0, 0),
    TimingMeasure.RELEASE_TO_PRESS: (-1, 0),
    TimingMeasure.RELEASE_TO_RELEASE: (-1, 1),
    TimingMeasure.PRESS_TO_RELEASE: (0, 1),
}
_STANDARD_LABELS = {measure: measure for measure in _HOLD_COEFFICIENTS}
# Maps each measure to the label that the KeyRecs data set gives it.
_KEYRECS_LABELS = {
    TimingMeasure.PRESS_TO_PRESS: TimingMeasure.RELEASE_TO_RELEASE,
    TimingMeasure.RELEASE_TO_PRESS: TimingMeasure.PRESS_TO_RELEASE,
    TimingMeasure.RELEASE_TO_RELEASE: TimingMeasure.PRESS_TO_PRESS,
    TimingMeasure.PRESS_TO_RELEASE: TimingMeasure.RELEASE_TO_PRESS,
}
_KEYRECS_NOTE = "Columns read as in KeyRecs, since they add up only so: UU is press to press."


def parse_interval_rows(cells: TimingCellReader, timings: ColumnsByMeasure) -> RawAttempts:
    """Return press and release times, with a cross-check for each redundant gap column."""
    file = cells.sheet.name
    timings = {measure: columns for measure, columns in timings.items() if len(columns) > 1}
    holds_are_du = TimingMeasure.HOLD not in timings
    if holds_are_du:
        # Split DU.a.a, DU.a.b, DU.b.b by position, as a doubled letter makes the names ambiguous.
        down_up = timings[TimingMeasure.PRESS_TO_RELEASE]
        relabelled_holds = [
            replace(hold, key=REPEATED_KEY_LABEL.sub(r"\1", hold.key)) for hold in down_up[::2]
        ]
        timings |= {
            TimingMeasure.HOLD: relabelled_holds,
            TimingMeasure.PRESS_TO_RELEASE: down_up[1::2],
        }
    hold_columns, gap_columns = _sort_interval_columns(cells, timings)
    if holds_are_du and len(gap_columns) < 2:
        raise UnreadableFileError(
            f"{file}: DU columns alone do not show whether a gap starts at a press or a release. "
            "Keep the DD, UD or UU columns too."
        )

    holds = cells.read(hold_columns)
    gaps = {label: cells.read(columns) for label, columns in gap_columns.items()}
    labellings = [_STANDARD_LABELS, _KEYRECS_LABELS] if holds_are_du else [_STANDARD_LABELS]
    labelling = min(
        labellings,
        key=lambda labelling: _measure_inconsistency(_compute_press_gaps(holds, gaps, labelling)),
    )
    press_gaps = _compute_press_gaps(holds, gaps, labelling)
    primary, *others = press_gaps

    checks = [
        CrossCheck(
            _format_equation(
                (primary, gap_columns[labelling[primary]][key].name),
                (other, gap_columns[labelling[other]][key].name),
                [column.name for column in hold_columns[key : key + 2]],
            ),
            press_gaps[primary][:, key] - press_gaps[other][:, key],
        )
        for other in others
        for key in range(len(hold_columns) - 1)
    ]
    presses = np.pad(press_gaps[primary].cumsum(axis=1), [(0, 0), (1, 0)])
    keys = np.stack([presses, presses + holds], axis=2)
    notes = [_KEYRECS_NOTE] * (labelling is _KEYRECS_LABELS)
    return cells.build_row_attempts(keys, decode_keys(get_key_labels(hold_columns)), checks, notes)


def _sort_interval_columns(
    cells: TimingCellReader, timings: ColumnsByMeasure
) -> tuple[TimingColumns, dict[TimingMeasure, TimingColumns]]:
    """Return the K hold columns and each measure's K - 1 gap columns, in typing order."""
    file, holds = cells.sheet.name, timings[TimingMeasure.HOLD]
    require_key_count(file, len(holds))
    ordered_holds, gaps = [], {}
    for label in _HOLD_COEFFICIENTS:
        if columns := timings.get(label):
            if len(columns) == len(holds):
                columns = _drop_padding_gap(cells, sort_by_key_number(columns))
            if len(columns) != len(holds) - 1:
                raise UnreadableFileError(
                    f"{file}: {len(holds)} holds ({holds[0].name} to {holds[-1].name}) need "
                    f"{len(holds) - 1} gaps, but there are {len(columns)} ({columns[0].name} to "
                    f"{columns[-1].name}). A column is missing or repeated."
                )
            order, gaps[label] = sort_by_digraph_chain(file, holds, columns)
            ordered_holds.append(order)
    if not gaps:
        raise UnreadableFileError(
            f"{file}: there are holds, but no press-to-press (DD) or release-to-press (UD) columns."
        )
    return ordered_holds[0], gaps


def _drop_padding_gap(cells: TimingCellReader, gaps: TimingColumns) -> TimingColumns:
    """Return K - 1 of K gap columns, without the first or last, whichever is a placeholder."""
    first_is_padding, last_is_padding = cells.is_padding(gaps[0]), cells.is_padding(gaps[-1])
    if first_is_padding == last_is_padding:
        raise UnreadableFileError(
            f"{cells.sheet.name}: there are as many gaps as holds ({len(gaps)}), and the values do "
            f"not show whether {gaps[0].name} precedes the first key or {gaps[-1].name} follows "
            "the last. Remove that column, or add the hold column that is missing."
        )
    return gaps[1:] if first_is_padding else gaps[:-1]


def _compute_press_gaps(
    holds: NDArray[np.float64],
    gaps: dict[TimingMeasure, NDArray[np.float64]],
    label_by_measure: dict[TimingMeasure, TimingMeasure],
) -> dict[TimingMeasure, NDArray[np.float64]]:
    """Return the (n, K - 1) press-to-press gaps implied by each measure, best first."""
    return {
        measure: gaps[label_by_measure[measure]] - first * holds[:, :-1] - second * holds[:, 1:]
        for measure, (first, second) in _HOLD_COEFFICIENTS.items()
        if label_by_measure[measure] in gaps
    }


def _measure_inconsistency(press_gaps: dict[TimingMeasure, NDArray[np.float64]]) -> float:
    """Return the median range of the measures' estimates of the same gap."""
    if len(press_gaps) < 2:
        return 0.0
    ranges = np.ptp(list(press_gaps.values()), axis=0)
    ranges = ranges[np.isfinite(ranges)]
    return float(np.median(ranges)) if ranges.size else 0.0


def _format_equation(
    primary: tuple[TimingMeasure, str], other: tuple[TimingMeasure, str], holds: list[str]
) -> str:
    """Return the text of a failed cross-check, such as `DD.a.b is not UD.a.b + H.a`."""
    terms = [
        f" {'+' if primary_coefficient > other_coefficient else '-'} {hold}"
        for hold, primary_coefficient, other_coefficient in zip(
            holds, _HOLD_COEFFICIENTS[primary[0]], _HOLD_COEFFICIENTS[other[0]], strict=True
        )
        if primary_coefficient != other_coefficient
    ]
    return f"{primary[1]} is not {other[1]}{''.join(terms)}"
