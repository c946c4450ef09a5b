import numpy as np
import pandas as pd
import pytest

from capture.files.errors import UnreadableFileError
from tests.capture.files.samples import KEYS_MS, assert_matches_sample, build_key_rows, read_content


def build_event_log(keys=None):
    """Return the sample as one row per event in time order, with attempts 10 s apart."""
    rows = build_key_rows().assign(key=(keys or list("gardens")) * 12)
    rows[["press", "release"]] += 10_000 * (rows.index.to_numpy() // 7)[:, None]
    events = rows.melt(["user", "session", "attempt", "key"], None, "event", "timestamp")
    return events.sort_values("timestamp", kind="stable", ignore_index=True).round(3)


LOG = build_event_log()
EVENT_LOGS = {
    "press and release": LOG,
    "down and up": LOG.replace({"press": "KeyDown", "release": "KeyUp"}),
    "boolean": LOG.assign(pressed=LOG.event == "press").drop(columns="event"),
    "Unix seconds": LOG.assign(timestamp=1.8e9 + LOG.timestamp / 1000),
    "ISO timestamps": LOG.assign(
        timestamp=pd.Timestamp("2026-03-01") + pd.to_timedelta(LOG.timestamp, "ms").dt.round("us")
    ),
    "other names": LOG.rename(columns={"event": "Action", "timestamp": "time_ms", "key": "char"}),
    "presses before releases": LOG.sort_values("event", kind="stable"),
}


@pytest.mark.parametrize("name", EVENT_LOGS)
def test_event_log_matches_other_shapes(tmp_path, name):
    assert_matches_sample(read_content(tmp_path, EVENT_LOGS[name]))


def test_pynput_log_is_split_at_return_and_paired_across_shift(tmp_path):
    log = build_event_log(["'g'", "'a'", "'r'", "'d'", "'E'", "'!'", "Key.enter"])
    is_release = log.event == "release"
    log.loc[is_release, "key"] = log.key[is_release].replace({"'E'": "'e'", "'!'": "'1'"})
    launch = log.head(2).assign(key=["Key.enter", "Key.shift"], event=["release", "press"])

    table = read_content(tmp_path, pd.concat([launch, log]).drop(columns="attempt"))

    assert_matches_sample(table)
    assert table.characters == tuple("garde!\n")


def test_event_log_without_return_release_omits_return(tmp_path):
    log = build_event_log([*"garden", "Key.enter"]).drop(columns="attempt")
    table = read_content(tmp_path, log[(log.key != "Key.enter") | (log.event == "press")])
    assert np.array_equal(table.keys_ms, KEYS_MS[:, :-1])


def test_event_log_reports_press_without_release(tmp_path):
    lost_index = LOG.index[(LOG.key == "g") & (LOG.event == "release")][1]
    table = read_content(tmp_path, LOG.drop(index=lost_index))
    assert list(map(str, table.faults)) == [
        "typing.csv, line 16: The release time of this key is empty."
    ]
    assert np.array_equal(table.keys_ms[table.usable], np.delete(KEYS_MS, 1, axis=0))


def test_event_log_of_presses_only_is_rejected(tmp_path):
    with pytest.raises(UnreadableFileError, match="no value in the column event is release"):
        read_content(tmp_path, LOG[LOG.event == "press"])


@pytest.mark.parametrize("column", ["attempt", "id"])
@pytest.mark.parametrize("has_return_release", [True, False])
def test_event_log_with_empty_attempt_column_is_split_at_return(
    tmp_path, column, has_return_release
):
    log = build_event_log([*"garden", "Key.enter"]).drop(columns="attempt").assign(**{column: ""})
    is_logged = has_return_release | (log.key != "Key.enter") | (log.event == "press")

    table = read_content(tmp_path, log[is_logged])

    assert np.array_equal(table.keys_ms, KEYS_MS if has_return_release else KEYS_MS[:, :-1])
    assert f"Ignored the column {column}, which is empty in every row." in table.notes


def test_event_log_without_delimiter_names_empty_attempt_column(tmp_path):
    log = LOG.drop(columns="session").assign(user="alice", attempt="")
    with pytest.raises(UnreadableFileError, match="column attempt is empty in every row"):
        read_content(tmp_path, log)
