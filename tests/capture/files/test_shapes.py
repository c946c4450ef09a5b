import io

import numpy as np
import pandas as pd
import pytest

from capture.files.errors import UnreadableFileError
from capture.files.reader import read_attempts
from tests.capture.files import samples
from tests.capture.files.samples import (
    KEYS_MS,
    PRESS,
    RELEASE,
    assert_matches_sample,
    build_attempt_rows,
    build_cmu_frame,
    build_key_rows,
    build_keyrecs_frame,
    drop_columns,
    read_content,
)

SHAPES = {
    "holds with both gaps": build_cmu_frame(),
    "holds with press to press": drop_columns(build_cmu_frame(), "UD"),
    "holds with release to press": drop_columns(build_cmu_frame(), "DD"),
    "milliseconds": build_cmu_frame(ms_per_unit=1),
    "numbered keys": build_cmu_frame(keys="1234567"),
    "a PIN": build_cmu_frame(keys="4213756"),
    "repeated keys": build_cmu_frame(keys="baallab"),
    "repeated keys after pandas": pd.read_csv(
        io.StringIO(samples.to_csv(build_cmu_frame("1121121"))), dtype=str
    )
    .drop(columns="subject")
    .assign(subject=samples.USERS),
    "punctuation keys": build_cmu_frame(keys='.,; "-_'),
    "underscores": build_cmu_frame().rename(columns=lambda name: name.replace(".", "_")),
    "upper case": build_cmu_frame().rename(columns=str.upper),
    "columns sorted by name": build_cmu_frame().sort_index(axis=1),
    "extra columns": build_cmu_frame().assign(
        **{"H.mean": 0.1, "h_index": 3, "notes": "two\nlines", "up": 1}
    ),
    "KeyRecs": build_keyrecs_frame(),
    "KeyRecs' labels used properly": samples.build_down_up_frame(
        {"DD": (PRESS, PRESS), "DU": (PRESS, RELEASE), "UU": (RELEASE, RELEASE)}
    ),
    "export": build_attempt_rows().assign(verdict="accepted", session="a1b2"),
    "export reversed": build_attempt_rows().iloc[:, ::-1],
    "epoch seconds": build_attempt_rows("key{key}_{moment}", origin=1.8e9, ms_per_unit=1000),
    "spaced names": build_attempt_rows("{moment} time {key} (s)", ms_per_unit=1000),
    "one row a key": build_key_rows(),
    "keys in any order": build_key_rows().iloc[np.arange(84).reshape(12, 7)[:, ::-1].ravel()],
    "keys numbered, attempts not": build_key_rows()
    .drop(columns="attempt")
    .assign(key_index=list(range(7)) * 12, id=range(84)),
    "other words": build_key_rows().rename(columns={"press": "KeyDown", "release": "released_at"}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_reader_returns_identical_timings_for_each_shape(tmp_path, shape):
    assert_matches_sample(read_content(tmp_path, SHAPES[shape]))


def test_reader_notes_keyrecs_labelling(tmp_path):
    assert any("KeyRecs" in note for note in read_content(tmp_path, build_keyrecs_frame()).notes)


def test_reader_drops_modifier_row(tmp_path):
    rows = build_key_rows()
    table = read_content(tmp_path, pd.concat([rows, rows.iloc[[2]].assign(key="Key.shift_r")]))
    assert_matches_sample(table)
    assert any("Shift" in note for note in table.notes)


def test_reader_accepts_single_row(tmp_path):
    table = read_content(tmp_path, build_cmu_frame().head(1).drop(columns=["sessionIndex", "rep"]))
    assert np.array_equal(table.keys_ms, KEYS_MS[:1])
    assert (table.key_count, table.sitting.tolist()) == (7, [1])


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [
        (build_cmu_frame().drop(columns="DD.s.Shift.r"), "7 holds .* need 6 gaps, but there are 5"),
        (drop_columns(build_cmu_frame(), ("DD", "UD")), "no press-to-press"),
        (drop_columns(build_cmu_frame(), "H."), "neither a hold"),
        (drop_columns(build_keyrecs_frame(), ("DD", "UD", "UU")), "DU columns alone"),
        (build_keyrecs_frame().iloc[:, ::-1], "Put the columns in the order typed"),
        (build_cmu_frame(keys="abcde"), "6 to 65 keys, but these have 5"),
        (build_attempt_rows().drop(columns="release_3_ms"), "7 press columns but 6 release"),
        (build_key_rows()[["user", "press", "release"]].assign(user="a"), "column named attempt"),
        (build_cmu_frame().head(0), "no rows under its header"),
        (pd.DataFrame({"city": ["Porto"], "people": [5]}), "no header that names timing"),
    ],
)
def test_reader_names_cause_of_invalid_shape(tmp_path, frame, expected_message):
    with pytest.raises(UnreadableFileError, match=expected_message):
        read_content(tmp_path, frame)


def test_reader_suggests_only_user_column_option_for_unknown_heading(tmp_path):
    frame = build_cmu_frame().rename(columns={"subject": "Staff No"})
    with pytest.raises(UnreadableFileError, match="--user-column NAME") as raised:
        read_content(tmp_path, frame)
    assert "--user " not in str(raised.value)


def test_user_column_option_selects_column(tmp_path):
    frame = build_cmu_frame().rename(columns={"subject": "Staff No"})
    assert_matches_sample(read_content(tmp_path, frame, user_column="Staff No"))


def test_reader_normalises_names_without_merging_case_variants(tmp_path):
    frame = (
        build_cmu_frame()
        .head(5)
        .assign(subject=["Jose\u0301", " José ", "'=1+1", "'t Hart", "JOSÉ"])
    )
    table = read_content(tmp_path, frame)
    assert table.user.tolist() == ["José", "José", "=1+1", "'t Hart", "JOSÉ"]
    assert any("spelled in two ways" in note for note in table.notes)


@pytest.mark.slow
def test_reader_matches_published_cmu_values(cmu_file):
    table = read_attempts([cmu_file])
    published = pd.read_csv(cmu_file)
    assert table.keys_ms.shape == (20_400, 11, 2)
    assert np.allclose(np.diff(table.keys_ms)[..., 0], published.filter(regex=r"^H\.") * 1000)
    assert np.allclose(np.diff(table.keys_ms[..., 0]), published.filter(regex=r"^DD\.") * 1000)


@pytest.mark.slow
def test_reader_finds_every_cleaned_attempt_in_published_keyrecs(real_data):
    published = read_attempts([real_data / "keyrecs" / "fixed-text.csv"])
    cleaned = read_attempts([real_data / "keyrecs" / "cmu-layout.csv"])
    assert len(published) == 19_772
    assert 0 < len(published.faults) <= 54
    assert set(map(bytes, cleaned.keys_ms)) <= set(map(bytes, published.keys_ms))


def test_reader_keeps_user_named_like_last_column(tmp_path):
    frame = build_cmu_frame().drop(columns="subject").assign(user="user")
    assert read_content(tmp_path, frame).user.tolist() == ["user"] * 12


def test_user_option_names_rows_of_file_without_user_column(tmp_path):
    table = read_content(tmp_path, build_cmu_frame().drop(columns="subject"), user="José")
    assert table.user.tolist() == ["José"] * 12
    assert np.array_equal(table.keys_ms, KEYS_MS)


def test_user_option_rejects_file_that_names_other_users(tmp_path):
    with pytest.raises(UnreadableFileError, match="line 6: the column subject names 'NA'"):
        read_content(tmp_path, build_cmu_frame(), user="007")


def test_missing_user_error_suggests_user_option_where_it_exists(tmp_path):
    with pytest.raises(UnreadableFileError, match="no column is named user") as raised:
        read_content(tmp_path, build_cmu_frame().drop(columns="subject"))
    assert "--user NAME" in raised.value.format_message(has_user_option=True)
