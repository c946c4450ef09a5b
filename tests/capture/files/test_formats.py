import contextlib
import gzip
import io
import sqlite3
import zipfile
from csv import QUOTE_ALL

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.files import limits
from capture.files.errors import UnreadableFileError
from capture.files.reader import read_attempts
from tests.capture.files.samples import (
    assert_matches_sample,
    build_attempt_rows,
    build_cmu_frame,
    build_key_rows,
    build_keyrecs_frame,
    read_content,
    to_csv,
)

PLAIN_CSV = to_csv(build_cmu_frame())
HEADER, *ROWS = PLAIN_CSV.splitlines(keepends=True)


def build_workbook(start_row=0, **frames):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for title, frame in frames.items():
            frame.to_excel(writer, sheet_name=title, index=False, startrow=start_row)
    return content.getvalue()


def format_with_thousands(pattern, thousands, decimal):
    """Press and release times from an origin large enough to need thousands separators."""
    marks = str.maketrans({",": thousands, ".": decimal})
    frame = build_attempt_rows(origin=1_000_000.0)
    return to_csv(frame, sep=";", float_format=lambda ms: format(ms, pattern).translate(marks))


FILE_VARIANTS = {
    "tabs": to_csv(build_cmu_frame(), sep="\t"),
    "bars": to_csv(build_cmu_frame(), sep="|"),
    "spaces": to_csv(build_cmu_frame(), sep=" "),
    "aligned with spaces": to_csv(build_cmu_frame(), sep="|", quoting=QUOTE_ALL).replace(
        "|", "    "
    ),
    "semicolons with decimal commas": to_csv(build_cmu_frame(), sep=";", decimal=","),
    "quoted decimal commas": to_csv(build_cmu_frame(), decimal=","),
    "space after comma": PLAIN_CSV.replace(",", ", "),
    "trailing comma": PLAIN_CSV.replace("\n", ",\n"),
    "exponents": to_csv(build_cmu_frame(), float_format="%.6e"),
    "thousands commas": format_with_thousands(",.1f", ",", "."),
    "thousands points": format_with_thousands(",.1f", ".", ","),
    "thousands spaces": format_with_thousands(",.3f", "\u202f", ","),
    "three decimals throughout": to_csv(build_attempt_rows(origin=1000.0), float_format="%.3f"),
    "byte-order mark": PLAIN_CSV.encode("utf-8-sig"),
    "UTF-16": PLAIN_CSV.encode("utf-16"),
    "CRLF": PLAIN_CSV.replace("\n", "\r\n"),
    "CR": PLAIN_CSV.replace("\n", "\r"),
    "title rows": 'sep=,\nPress and release times, "spring\n\n' + PLAIN_CSV,
    "title above one row a key": "Press and release times by user\n" + to_csv(build_key_rows()),
    "empty rows": "".join([HEADER, "\n", *ROWS[:3], ",,,\n  \n", *ROWS[3:], "\n\n"]),
    "units row": "".join([HEADER, ",-,-" + ",s" * 19 + "\n", *ROWS]),
    "pasted together": "".join([HEADER, *ROWS[:5], "# second day\n", HEADER, *ROWS[5:]]),
    "footer": PLAIN_CSV + "Total,18,18" + ",1.5" * 19 + "\nExported on Monday\n",
    "Excel": build_workbook(typing=build_cmu_frame()),
    "Excel with a cover sheet": build_workbook(
        3, about=pd.DataFrame({"a": [1]}), typing=build_keyrecs_frame()
    ),
    "Excel with a sheet a person": build_workbook(
        a=build_cmu_frame()[:4], b=build_cmu_frame()[4:8], c=build_cmu_frame()[8:]
    ),
    "Parquet": build_cmu_frame().to_parquet(),
    "Parquet, 32-bit": build_cmu_frame()
    .astype(dict.fromkeys(build_cmu_frame().columns[1:], "float32"))
    .to_parquet(),
    "Parquet, categories and lists": build_key_rows()
    .astype({"user": "category"})
    .assign(tags=[["a"]] * 84)
    .to_parquet(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_reader_accepts_file_variant(tmp_path, variant):
    assert_matches_sample(read_content(tmp_path, FILE_VARIANTS[variant]))


def test_reader_notes_skipped_lines(tmp_path):
    assert any(
        "line 7, 8." in note
        for note in read_content(tmp_path, FILE_VARIANTS["pasted together"]).notes
    )


def test_reader_keeps_numeric_user_name_integral(tmp_path):
    assert set(
        read_content(tmp_path, build_workbook(typing=build_cmu_frame().assign(subject=7))).user
    ) == {"7"}


def test_reader_rejects_legacy_encoding_without_option(tmp_path):
    with pytest.raises(UnreadableFileError, match=r"line 10: .*--encoding cp1252"):
        read_content(tmp_path, PLAIN_CSV.encode("cp1252"))


def test_encoding_option_rejects_unknown_name(tmp_path):
    with pytest.raises(UnreadableFileError, match="not a known text encoding"):
        read_content(tmp_path, PLAIN_CSV.encode("cp1252"), encoding="western")


def test_encoding_option_decodes_legacy_text(tmp_path):
    assert_matches_sample(read_content(tmp_path, PLAIN_CSV.encode("cp1252"), encoding="cp1252"))


AMBIGUOUS_COMMA_CSV = to_csv(build_key_rows(), sep=";", float_format=lambda ms: f"{ms + 500:,.0f}")


def test_reader_rejects_ambiguous_decimal_mark(tmp_path):
    with pytest.raises(
        UnreadableFileError, match=r"line \d+: the comma in 1,\d{3} .*--decimal point"
    ):
        read_content(tmp_path, AMBIGUOUS_COMMA_CSV)


def test_decimal_option_resolves_ambiguous_mark(tmp_path):
    table = read_content(tmp_path, AMBIGUOUS_COMMA_CSV, decimal="point")
    assert abs(table.keys_ms - read_content(tmp_path, PLAIN_CSV).keys_ms).max() <= 1


def test_reader_rejects_unpaired_quote(tmp_path):
    with pytest.raises(UnreadableFileError, match=r"line 4: .*quotes"):
        read_content(tmp_path, "".join([HEADER, *ROWS[:2], '"', *ROWS[2:]]))


@pytest.mark.parametrize("variant", ["Excel", "Parquet"])
def test_reader_rejects_truncated_file(tmp_path, variant):
    with pytest.raises(UnreadableFileError, match="damaged"):
        read_content(tmp_path, FILE_VARIANTS[variant][:-200])


@pytest.mark.parametrize(
    ("limit", "value", "variant", "expected_message"),
    [
        ("MAX_MEGABYTES", 0.001, "tabs", "MB"),
        ("MAX_MEGABYTES", 0.015, "Excel", "MB once unpacked"),
        ("MAX_ROWS", 11, "tabs", "11 rows"),
        ("MAX_ROWS", 11, "Parquet", "11 rows"),
        ("MAX_CELLS", 100, "Excel", "100 cells"),
        ("MAX_COLUMNS", 21, "tabs", "21 columns"),
    ],
)
def test_reader_enforces_size_limit(tmp_path, monkeypatch, limit, value, variant, expected_message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UnreadableFileError, match=f"past the limit of .*{expected_message}"):
        read_content(tmp_path, FILE_VARIANTS[variant])


def test_reader_reads_directory_in_natural_order(tmp_path):
    (tmp_path / "day2.csv").write_text(to_csv(build_cmu_frame()[:4]), encoding="utf-8")
    (tmp_path / "day10.xlsx").write_bytes(build_workbook(typing=build_attempt_rows()[4:8]))
    (tmp_path / "later").mkdir()
    build_key_rows()[56:].to_parquet(tmp_path / "later" / "day11.PARQUET")
    (tmp_path / "README.txt").write_text("Typing from the pilot.")
    (tmp_path / "~$day10.xlsx").write_bytes(b"\xff lock")

    table = read_attempts([tmp_path, tmp_path / "day2.csv"])

    assert_matches_sample(table)
    assert any("README.txt: Skipped" in note for note in table.notes)
    assert any("day2.csv: Times read as seconds" in note for note in table.notes)


def test_reader_rejects_files_with_different_key_counts(tmp_path):
    build_cmu_frame().to_csv(tmp_path / "a.csv")
    build_cmu_frame(keys="abcdef").to_csv(tmp_path / "b.csv")
    with pytest.raises(
        UnreadableFileError, match=r"a\.csv has 7 keys an attempt, but b\.csv has 6"
    ):
        read_attempts([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_reader_rejects_missing_file(tmp_path):
    with pytest.raises(UnreadableFileError, match="no such file"):
        read_attempts([tmp_path / "missing.csv"])


def test_reader_rejects_empty_directory(tmp_path):
    with pytest.raises(UnreadableFileError, match="the directory has no CSV"):
        read_attempts([tmp_path])


EDITS = st.tuples(
    st.floats(0, 1, exclude_max=True),
    st.integers(0, 30),
    st.sampled_from([b"", b",", b"\n", b'"', b".", b"-", b"e308", b"\0", b"\xff", b"9" * 25]),
)


@pytest.mark.parametrize(
    "frame", [build_cmu_frame(), build_keyrecs_frame(), build_attempt_rows(), build_key_rows()]
)
@given(edits=st.lists(EDITS, min_size=1, max_size=4))
def test_reader_handles_corrupted_text(tmp_path_factory, frame, edits):
    content = bytearray(to_csv(frame).encode())
    for fraction, length, replacement in edits:
        start = int(fraction * len(content))
        content[start : start + length] = replacement
    with contextlib.suppress(UnreadableFileError):
        table = read_content(tmp_path_factory.getbasetemp(), bytes(content))
        assert len(table.faults) == (~table.usable).sum()
        assert sorted(table.typed_order) == list(range(len(table)))


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_sqlite_database():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        build_cmu_frame().head(0).iloc[:, :3].to_sql("attempts", connection)
        return connection.serialize()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (build_cmu_frame().to_json(orient="records", indent=2), "is JSON"),
        (build_key_rows().to_json(orient="records", lines=True), "is JSON"),
        (build_zip({"typing.csv": PLAIN_CSV}), "is a ZIP archive, not a workbook"),
        (gzip.compress(PLAIN_CSV.encode(), mtime=0), "is compressed"),
        (build_sqlite_database(), "is an SQLite database"),
    ],
    ids=["json", "json lines", "zip", "gzip", "sqlite"],
)
def test_reader_names_unsupported_format(tmp_path, content, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        read_content(tmp_path, content)


def test_reader_rejects_workbook_that_repeats_huge_shared_string(tmp_path):
    with zipfile.ZipFile(io.BytesIO(FILE_VARIANTS["Excel"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>"
    rows = '<row><c t="s"><v>0</v></c></row>' * 1000
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"

    with pytest.raises(UnreadableFileError, match=r"within the limit of 2\d\d MB of memory"):
        read_content(tmp_path, build_zip(members))


def test_reader_rejects_parquet_that_repeats_huge_string(tmp_path):
    frame = pd.concat([build_cmu_frame()] * 50).assign(
        notes=pd.Categorical.from_codes([0] * 600, ["x" * 10**6])
    )
    with pytest.raises(UnreadableFileError, match="past the limit of 500 MB of text"):
        read_content(tmp_path, frame.to_parquet())
