import numpy as np
import pandas as pd
import pytest

from capture.files.errors import UnreadableFileError
from tests.capture.files.samples import (
    KEYS_MS,
    build_attempt_rows,
    build_cmu_frame,
    build_key_rows,
    read_content,
    to_csv,
)
from tests.capture.files.test_formats import build_workbook


def replace_cell(frame, row, column, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "column", "value", "message"),
    [
        (build_cmu_frame(), "H.s", "", "H.s is empty."),
        (build_cmu_frame(), "UD.five.o", "#DIV/0!", "UD.five.o is '#DIV/0!', not a finite number."),
        (build_cmu_frame(), "H.o", "inf", "H.o is 'inf', not a finite number."),
        (build_cmu_frame(), "H.s", -0.1, "Key 2 is released before it is pressed."),
        (build_cmu_frame(), "DD.period.s", -0.1, "Key 2 is pressed before key 1."),
        (
            build_cmu_frame(),
            "DD.period.s",
            121,
            "The gap between keys 1 and 2 is past the limit of 120 s.",
        ),
        (
            build_cmu_frame(),
            "H.Return",
            1e308,
            "The release time of key 7 is missing or not a finite number.",
        ),
        (
            build_cmu_frame(),
            "UD.five.o",
            9,
            "Columns contradict each other: DD.five.o is not UD.five.o + H.five.",
        ),
        (build_cmu_frame(), "subject", " ", "The row names no user."),
        (build_attempt_rows(), "release_3_ms", 1, "Key 3 is released before it is pressed."),
    ],
)
def test_reader_marks_only_invalid_row_unusable(tmp_path, frame, column, value, message):
    table = read_content(tmp_path, replace_cell(frame, 3, column, value))
    assert list(map(str, table.faults)) == [f"typing.csv, line 5: {message}"]
    assert np.flatnonzero(~table.usable).tolist() == [3]
    assert np.isnan(table.keys_ms[3]).all()
    assert np.array_equal(table.keys_ms[table.usable], np.delete(KEYS_MS, 3, axis=0))


MULTILINE_FRAME = replace_cell(build_cmu_frame(), 3, "H.s", "").assign(
    notes=["two\nlines"] + [""] * 11
)


def test_reader_counts_physical_lines_of_text(tmp_path):
    text = "Title\n\n" + to_csv(MULTILINE_FRAME).replace("\n007,2,1", "\n\n007,2,1")
    assert [fault.line for fault in read_content(tmp_path, text).faults] == [9]


def test_reader_counts_rows_of_worksheet(tmp_path):
    content = build_workbook(4, typing=MULTILINE_FRAME)
    assert [fault.line for fault in read_content(tmp_path, content).faults] == [9]


def test_reader_reports_rows_of_wrong_length(tmp_path):
    lines = to_csv(build_cmu_frame()).splitlines()
    lines[2] += ",0.1"
    lines[-1] = "José Díaz"
    faults = read_content(tmp_path, "\n".join(lines)).faults
    assert [(fault.line, fault.message) for fault in faults] == [
        (3, "The row has more cells than the header's 22."),
        (13, "H.period is empty."),
    ]


def test_reader_reports_fault_on_line_of_key(tmp_path):
    table = read_content(tmp_path, replace_cell(build_key_rows(), 9, "release", 0).drop(index=30))
    assert [(fault.line, fault.message) for fault in table.faults] == [
        (11, "Key 3 is released before it is pressed."),
        (30, "Most attempts have 7 keys, but this one has 6."),
    ]
    assert np.flatnonzero(~table.usable).tolist() == [1, 4]


def test_reader_rejects_inconsistent_gap_columns(tmp_path):
    frame = build_cmu_frame()
    frame["UD.five.o"] += 0.05
    with pytest.raises(
        UnreadableFileError, match=r"DD\.five\.o is not UD\.five\.o \+ H\.five in 12 of"
    ):
        read_content(tmp_path, frame)


HOLD_COLUMNS = {f"hold_{index + 1}_ms": np.diff(KEYS_MS)[:, index, 0] for index in range(7)}


def test_reader_accepts_holds_consistent_with_times(tmp_path):
    assert read_content(tmp_path, build_attempt_rows().assign(**HOLD_COLUMNS)).usable.all()


def test_reader_rejects_holds_inconsistent_with_times(tmp_path):
    with pytest.raises(UnreadableFileError, match="hold_2_ms is not release_2_ms - press_2_ms"):
        read_content(tmp_path, build_attempt_rows().assign(**HOLD_COLUMNS | {"hold_2_ms": 500}))


@pytest.mark.parametrize("decimals", [2, 3])
def test_reader_tolerates_rounding_error(tmp_path, decimals):
    assert read_content(tmp_path, build_cmu_frame().round(decimals)).usable.all()


def test_reader_rejects_file_without_usable_row(tmp_path):
    with pytest.raises(UnreadableFileError, match="line 2: Key 2 is released before"):
        read_content(tmp_path, build_cmu_frame().assign(**{"H.s": -0.1}))


@pytest.mark.parametrize(("ms_per_unit", "unit"), [(1000, "seconds"), (1, "milliseconds")])
def test_reader_notes_detected_unit(tmp_path, ms_per_unit, unit):
    assert (
        read_content(tmp_path, build_cmu_frame(ms_per_unit=ms_per_unit))
        .notes[0]
        .startswith(f"Times read as {unit}")
    )


def test_reader_rejects_holds_that_fit_neither_unit(tmp_path):
    with pytest.raises(UnreadableFileError, match="--unit s or --unit ms"):
        read_content(tmp_path, build_cmu_frame(ms_per_unit=40))


def test_unit_option_resolves_ambiguous_holds(tmp_path):
    table = read_content(tmp_path, build_cmu_frame(ms_per_unit=40), unit="ms")
    assert np.allclose(table.keys_ms, KEYS_MS / 40, atol=0.001)


def test_header_unit_resolves_ambiguous_holds(tmp_path):
    assert read_content(tmp_path, build_attempt_rows(ms_per_unit=40)).usable.all()


def test_reader_rejects_header_unit_that_contradicts_holds(tmp_path):
    with pytest.raises(UnreadableFileError, match=r"header says milliseconds.*--unit"):
        read_content(tmp_path, build_attempt_rows(ms_per_unit=1000))


def test_reader_reports_row_in_other_unit(tmp_path):
    table = read_content(
        tmp_path, pd.concat([build_cmu_frame(ms_per_unit=1), build_cmu_frame().head(1)])
    )
    assert list(map(str, table.faults)) == [
        "typing.csv, line 14: These times are not in milliseconds as the rest are."
    ]


def test_reader_rejects_holds_and_gaps_in_different_units(tmp_path):
    frame = pd.concat(
        [
            build_cmu_frame().filter(regex="^(subject|DD)"),
            build_cmu_frame(ms_per_unit=1).filter(like="H."),
        ],
        axis=1,
    )
    with pytest.raises(UnreadableFileError, match="different units"):
        read_content(tmp_path, frame)
