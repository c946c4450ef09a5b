from collections import Counter

import numpy as np
import pytest

from model.evaluation.errors import InsufficientDataError
from model.evaluation.splits import make_folds
from tests.model.evaluation.data import simulate_enrolment


def test_make_folds_makes_everyone_an_impostor_once():
    data = simulate_enrolment([40] * 12)
    impostors = [name for split in make_folds(data) for name in split.impostors]
    assert Counter(impostors) == Counter(set(data.person))


def test_make_folds_groups_impostors_by_seed():
    data = simulate_enrolment([40] * 12)
    first, second = ([split.impostors for split in make_folds(data, seed)] for seed in (0, 1))
    assert first != second


def test_get_enrolment_holds_only_first_half_of_users():
    data = simulate_enrolment([60] * 6)
    for split in make_folds(data):
        first_half = np.isin(data.person, split.users) & (np.arange(360) % 60 < 30)
        assert not set(split.users) & set(split.impostors)
        np.testing.assert_array_equal(split.get_enrolment().keys_ms, data.keys_ms[first_half])


def test_make_folds_enrols_only_users_with_enough_attempts():
    splits = make_folds(simulate_enrolment([25, 24, 3]))
    assert [split.users for split in splits] == [("sim-01",)] * 2
    assert len(splits[0].enrolment_rows["sim-01"]) == 20


@pytest.mark.parametrize(
    ("counts", "message"), [([100], "at least 2 people"), ([24, 10], "more than 24")]
)
def test_make_folds_rejects_insufficient_data(counts, message):
    with pytest.raises(InsufficientDataError, match=message):
        make_folds(simulate_enrolment(counts))
