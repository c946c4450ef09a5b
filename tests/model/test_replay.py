import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.replay_detection import (
    compute_flag_rate,
    make_disguise,
    match_copies,
    match_genuine_attempts,
    read_genuine_attempts,
)
from model import replay
from model.features import compute_durations
from model.replay import ReplayIndex, ReplayMatch
from tests.support.typists import ENROLLED

STORED_MS = ENROLLED[0].generate_attempts(0, 100)
DURATIONS_MS = compute_durations(STORED_MS)
INDEX = ReplayIndex(np.arange(100), STORED_MS)
DATA_FILES = [
    "cmu/DSL-StrongPasswordData.csv",
    "keyrecs/fixed-text.csv",
    "webgreyc/personal-passwords.csv",
]


@given(
    row=st.integers(0, 99),
    offset_ms=st.floats(-1e12, 1e12),
    speed=st.floats(0.92, 1.08),
    jitter_ms=st.lists(st.floats(-4, 4), min_size=22, max_size=22),
)
def test_find_match_traces_scaled_and_jittered_copy(row, offset_ms, speed, jitter_ms):
    copy_ms = STORED_MS[row] / speed + offset_ms + np.reshape(jitter_ms, (11, 2))
    assert INDEX.find_match(100, copy_ms, DURATIONS_MS) == ReplayMatch(row, is_near_copy=True)


@given(key=st.integers(0, 10), hold_ms=st.floats(0, 300), pause_ms=st.floats(0, 2000))
def test_find_match_traces_copy_with_one_key_edited(key, hold_ms, pause_ms):
    copy_ms = STORED_MS[7].copy()
    copy_ms[key:] += pause_ms
    copy_ms[key, 1] += hold_ms
    assert INDEX.find_match(100, copy_ms, DURATIONS_MS).replayed_seq == 7


def test_find_match_reads_only_earlier_attempts():
    assert INDEX.find_match(7, STORED_MS[7], DURATIONS_MS).replayed_seq is None


def test_find_match_traces_copy_without_return():
    assert INDEX.find_match(100, STORED_MS[7, :-1], DURATIONS_MS).replayed_seq == 7


def test_find_match_traces_copy_of_attempt_without_return():
    index = ReplayIndex(np.arange(0), STORED_MS[:0])
    index.add_attempt(3, STORED_MS[7, :-1])
    assert index.find_match(4, STORED_MS[7], DURATIONS_MS).replayed_seq == 3


def test_find_match_lowers_limit_for_consistent_typist():
    probe_ms = STORED_MS[7] + np.resize([4, -4], (11, 2))
    assert INDEX.find_match(100, probe_ms, DURATIONS_MS).replayed_seq == 7
    assert INDEX.find_match(100, probe_ms, DURATIONS_MS / 10) == ReplayMatch(None, True)


def test_add_attempt_grows_empty_index():
    index = ReplayIndex(np.arange(0), STORED_MS[:0])
    for seq, keys_ms in enumerate(STORED_MS):
        assert index.find_match(seq, keys_ms, DURATIONS_MS).replayed_seq is None
        index.add_attempt(seq, keys_ms)
    matches = [index.find_match(100, keys_ms, DURATIONS_MS) for keys_ms in STORED_MS]
    assert [match.replayed_seq for match in matches] == list(range(100))


@pytest.mark.parametrize("key_count", [6, 9, 11])
def test_select_candidates_changes_no_match(monkeypatch, key_count):
    users = [STORED_MS[:, :key_count]]
    disguises = [make_disguise(jitter, 0.97, shift) for jitter in (4, 8, 14) for shift in (0, 50)]
    filtered = [match_copies(users, disguise) for disguise in disguises]
    monkeypatch.setattr(replay, "_select_candidates", lambda stored, _: np.arange(len(stored)))
    assert filtered == [match_copies(users, disguise) for disguise in disguises]


@pytest.fixture(scope="module", params=DATA_FILES)
def real_users(request, real_data):
    return read_genuine_attempts(real_data / request.param)


def test_find_match_rarely_flags_real_typing(real_users):
    assert compute_flag_rate(match_genuine_attempts(real_users)) < 0.001


@pytest.mark.parametrize(
    ("jitter_ms", "speed", "key_shift_ms"),
    [(5, 1, 0), (5, 0.97, 0), (5, 1.005, 0), (0, 1, 5), (0, 0.97, 40)],
)
def test_find_match_flags_copies_of_real_typing(real_users, jitter_ms, speed, key_shift_ms):
    disguise = make_disguise(jitter_ms, speed, key_shift_ms)
    assert compute_flag_rate(match_copies(real_users, disguise)) >= 0.9


def test_find_match_marks_real_typing_with_8_ms_of_jitter_as_near_copy(real_users):
    matches = match_copies(real_users, make_disguise(8))
    assert np.mean([match.is_near_copy for match in matches]) > 0.95
