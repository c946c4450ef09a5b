import pandas as pd
import pytest

from capture.files.errors import UnreadableFileError
from capture.files.key_labels import decode_keys, find_key_mismatch
from capture.files.reader import read_attempts
from tests.capture.files.samples import (
    KEYS,
    PRESS,
    RELEASE,
    SITTINGS,
    USERS,
    assert_matches_sample,
    build_cmu_frame,
    build_key_rows,
    read_content,
    to_csv,
)

HOLDS, FLIGHTS = (RELEASE - PRESS).round(3), (PRESS[:, 1:] - RELEASE[:, :-1]).round(3)


def build_table(labels, gap_labels, **leading_columns):
    holds = {f"dwell_{label}": HOLDS[:, index] for index, label in enumerate(labels)}
    gaps = {f"flight_{label}": FLIGHTS[:, index] for index, label in enumerate(gap_labels)}
    return pd.DataFrame({"user": USERS, "session": SITTINGS, **leading_columns, **holds, **gaps})


def build_numbered_labels(pattern, first=1):
    return [pattern.format(number) for number in range(first, first + len(KEYS))]


@pytest.mark.parametrize("statistic", ["range", "cv", "iqr", "p95", "q1", "mittelwert"])
@pytest.mark.parametrize(
    "labels", [build_numbered_labels("k{}"), build_numbered_labels("{}"), "gardens"], ids=str
)
def test_reader_ignores_statistic_columns(tmp_path, statistic, labels):
    statistics = {f"dwell_{statistic}": 30, f"flight_{statistic}": 90}

    table = read_content(tmp_path, build_table(labels, labels[1:], **statistics))

    assert_matches_sample(table)
    assert any(f"dwell_{statistic}, flight_{statistic}." in note for note in table.notes)


def test_reader_accepts_any_numbered_series(tmp_path):
    labels = build_numbered_labels("taste{}", first=0)
    assert_matches_sample(read_content(tmp_path, build_table(labels, labels[1:], dwell_n=7)))


def test_reader_accepts_unknown_key_names_that_gaps_link(tmp_path):
    keys = ["punkt", "s", "umschalt", "klammeraffe", "fuenf", "o", "eingabe"]
    assert_matches_sample(read_content(tmp_path, build_cmu_frame(keys).assign(**{"H.range": 0.03})))


def test_reader_names_columns_when_none_is_a_key(tmp_path):
    frame = pd.DataFrame({"user": ["a"], "dwell_mean": [90], "flight_range": [120]})
    with pytest.raises(UnreadableFileError, match="column of a key: dwell_mean, flight_range"):
        read_content(tmp_path, frame)


def test_reader_skips_statistics_file_in_directory(tmp_path):
    (tmp_path / "typing.csv").write_text(to_csv(build_cmu_frame()), encoding="utf-8")
    (tmp_path / "summary.csv").write_text("user,dwell_mean,flight_mean\na,90,120\n")
    assert_matches_sample(read_attempts([tmp_path]))


@pytest.mark.parametrize("padding", [0, "", -1])
def test_reader_drops_padding_gap_of_first_key(tmp_path, padding):
    labels = build_numbered_labels("k{}", first=0)
    assert_matches_sample(
        read_content(tmp_path, build_table(labels, labels[1:], flight_k0=padding))
    )


def test_reader_drops_padding_gap_of_last_key(tmp_path):
    labels = build_numbered_labels("k{}")
    assert_matches_sample(read_content(tmp_path, build_table(labels, labels[:-1], flight_k7=0)))


def test_reader_rejects_extra_gap_that_is_not_padding(tmp_path):
    labels = build_numbered_labels("k{}")
    with pytest.raises(UnreadableFileError, match="whether flight_k1 precedes the first key"):
        read_content(tmp_path, build_table(labels, labels[1:], flight_k1=450))


def test_reader_accepts_names_without_separators(tmp_path):
    names = {"key": "keyname", "press": "timepress", "release": "timerelease"}
    assert_matches_sample(read_content(tmp_path, build_key_rows().rename(columns=names)))


@pytest.mark.parametrize("cell", ["[90, 69, 65, 64, 61, 85]", "0 208 352 728 943 999"])
@pytest.mark.parametrize("names", [("H_vector", "DD_vector"), ("press_ms", "release_ms")])
def test_reader_names_list_cells_as_the_cause(tmp_path, names, cell):
    frame = pd.DataFrame({"user": ["a"], **{name: [cell] for name in names}})
    with pytest.raises(UnreadableFileError, match=f"line 2: {names[0]} holds a list of times"):
        read_content(tmp_path, frame)


@pytest.mark.parametrize(
    "frame", [build_cmu_frame(), build_key_rows()], ids=["header", "key column"]
)
def test_reader_returns_named_characters(tmp_path, frame):
    assert read_content(tmp_path, frame).characters == (".", "s", "r", None, "5", "o", "\n")


@pytest.mark.parametrize("labels", ["123456", "012345", "abcdef", "******", ["71", "8", "9"]])
def test_decode_keys_treats_placeholders_as_anonymous(labels):
    assert set(decode_keys(labels)) == {None}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("Pa!", "pa1", None), ("pa1", "pb1", 1), ("pa\n", "pa!", 2), ("é", "2", None)],
)
def test_find_key_mismatch_reports_only_certain_differences(first, second, expected):
    assert find_key_mismatch(first, second) == expected


def test_reader_reports_attempt_with_typo(tmp_path):
    frame = build_key_rows()
    frame.loc[8, "key"] = "d"
    assert list(map(str, read_content(tmp_path, frame).faults)) == [
        "typing.csv, line 9: The keys of this attempt differ from those of most attempts."
    ]


def test_reader_rejects_two_texts_in_separate_attempts(tmp_path):
    frame = build_key_rows()
    frame.loc[42:, "key"] = list("windows") * 6
    with pytest.raises(UnreadableFileError, match=r"more than one text: 6 attempts .* line 44"):
        read_content(tmp_path, frame)


def test_reader_rejects_two_texts_that_share_attempt_numbers(tmp_path):
    other_text = build_key_rows().assign(text_type=1, key=list("windows") * 12)
    with pytest.raises(UnreadableFileError, match=r"more than one text .* column text_type"):
        read_content(tmp_path, pd.concat([build_key_rows().assign(text_type=0), other_text]))


def test_reader_rejects_files_that_name_different_keys(tmp_path):
    build_cmu_frame("gardens").to_csv(tmp_path / "a.csv")
    build_cmu_frame("gardner").to_csv(tmp_path / "b.csv")
    with pytest.raises(UnreadableFileError, match=r"Key 5 in .*b\.csv differs"):
        read_attempts([tmp_path])


def test_reader_ignores_percentile_beside_numbered_keys(tmp_path):
    labels = build_numbered_labels("{}")
    assert_matches_sample(
        read_content(tmp_path, build_table(labels, labels[1:], dwell_95=9, flight_95=9))
    )
