import numpy as np

from keyatlas.features.visualisation.map.drift import MAX_SEGMENT_COUNT, _split_into_segments


def get_segment_sizes(sittings):
    return [len(rows) for rows in _split_into_segments(np.repeat(range(len(sittings)), sittings))]


def test_split_into_segments_gives_one_segment_per_sitting():
    assert get_segment_sizes([50] * 8) == [50] * 8
    assert get_segment_sizes([20]) == [20]


def test_split_into_segments_merges_small_sittings():
    assert get_segment_sizes([2, 20, 20, 1]) == [22, 21]


def test_split_into_segments_caps_segment_count():
    daily = get_segment_sizes([1] * 1000)
    assert (len(daily), sum(daily)) == (MAX_SEGMENT_COUNT, 1000)
