import numpy as np
import pytest

from capture.files.ordering import infer_typing_order
from tests.capture.files.samples import KEYS_MS, build_cmu_frame, read_content


def infer_order(users, sittings, repetitions):
    labels = (np.array(cells, dtype=object) for cells in (list(users), sittings, repetitions))
    return tuple(part.tolist() for part in infer_typing_order(*labels))


def test_reader_returns_file_order_with_typing_order_index(tmp_path):
    shuffle = [3, 6, 0, 11, 5, 2, 8, 1, 10, 4, 9, 7]
    table = read_content(tmp_path, build_cmu_frame().iloc[shuffle])
    assert np.array_equal(table.keys_ms, KEYS_MS[shuffle])
    assert np.array_equal(table.keys_ms[table.typed_order], KEYS_MS)


def test_infer_typing_order_sorts_users_by_first_appearance():
    assert infer_order("baba", [""] * 4, [""] * 4) == ([1, 1, 1, 1], [0, 2, 1, 3])


@pytest.mark.parametrize(
    ("labels", "sittings"),
    [
        (["10", "9", "10.0"], [10, 9, 10]),
        (["Day 10", "day 9", "Day 10"], [10, 9, 10]),
        (["2026-03-10", "2026-03-09", "2026-03-10"], [2, 1, 2]),
        (["morning", "evening", "morning"], [1, 2, 1]),
        (["2", "", "1"], [2, 2, 1]),
        (["2", "n/a", "1"], [2, 2, 1]),
    ],
)
def test_infer_typing_order_numbers_sitting_labels(labels, sittings):
    assert infer_order("aaa", labels, [""] * 3)[0] == sittings


def test_infer_typing_order_keeps_file_order_for_recurring_labels():
    assert infer_order("aaaa", [""] * 4, ["1", "2", "1", "2"])[1] == [0, 1, 2, 3]
