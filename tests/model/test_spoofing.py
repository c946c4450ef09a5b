import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.files.reader import read_attempts
from model.enrolment import group_rows_by_label
from model.exact_replay import ExactReplayIndex, count_compared_keys
from model.spoofing import detect_scripted_attempts
from tests.support.typists import ENROLLED

STORED_MS = ENROLLED[0].generate_attempts(0, 100)


def build_index(keys_ms):
    return ExactReplayIndex(
        np.arange(len(keys_ms)), keys_ms[:, : count_compared_keys(keys_ms.shape[1])]
    )


@given(
    row=st.integers(0, 99),
    shift_ms=st.floats(-1e12, 1e12),
    jitter_ms=st.lists(st.floats(-2, 2), min_size=22, max_size=22),
)
def test_find_replayed_attempt_traces_shifted_and_jittered_copy(row, shift_ms, jitter_ms):
    copy_ms = STORED_MS[row] + shift_ms + np.reshape(jitter_ms, (11, 2))
    assert build_index(STORED_MS).find_replayed_attempt(100, copy_ms) == row


def test_find_replayed_attempt_reads_only_earlier_attempts():
    assert build_index(STORED_MS).find_replayed_attempt(7, STORED_MS[7]) is None


def test_find_replayed_attempt_traces_copy_without_last_key():
    assert build_index(STORED_MS).find_replayed_attempt(100, STORED_MS[7, :-1]) == 7


def test_find_replayed_attempt_matches_no_distinct_attempt():
    for seq, keys_ms in enumerate(STORED_MS):
        assert build_index(STORED_MS[:seq]).find_replayed_attempt(seq, keys_ms) is None


def test_find_replayed_attempt_traces_every_stored_attempt():
    index = build_index(STORED_MS)
    assert [index.find_replayed_attempt(100, keys_ms) for keys_ms in STORED_MS] == list(range(100))


@pytest.mark.parametrize(("hold_ms", "gap_ms"), [(80, 150), (0, 0), (2, 4), (50, 1000)])
def test_detect_scripted_attempts_flags_fixed_intervals_with_jitter(hold_ms, gap_ms):
    scripted_ms = np.arange(11)[:, None] * gap_ms + [0, hold_ms]
    assert detect_scripted_attempts(
        scripted_ms + np.random.default_rng(0).uniform(-2, 2, (200, 11, 2))
    ).all()


@pytest.mark.parametrize("file", ["cmu/DSL-StrongPasswordData.csv", "keyrecs/fixed-text.csv"])
def test_spoofing_checks_rarely_flag_real_typing(real_data, file):
    table = read_attempts([real_data / file])
    is_human = table.usable & (table.user != "p004")
    keys_ms, replay_count = table.keys_ms[is_human], 0
    for rows in group_rows_by_label(table.user[is_human]).values():
        index = build_index(keys_ms[rows])
        replay_count += sum(
            index.find_replayed_attempt(*pair) is not None for pair in enumerate(keys_ms[rows])
        )
    assert replay_count + detect_scripted_attempts(keys_ms).sum() < 0.001 * len(keys_ms)


def test_detect_scripted_attempts_flags_machine_input_in_keyrecs(real_data):
    table = read_attempts([real_data / "keyrecs/fixed-text.csv"])
    keys_ms = table.keys_ms[table.usable & (table.user == "p004")]
    is_under_200_ms = keys_ms[:, -1, 1] < 200
    assert is_under_200_ms.sum() > 80
    assert detect_scripted_attempts(keys_ms[is_under_200_ms]).all()
