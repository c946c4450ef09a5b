import pytest

from model.evaluation.assessment import ErrorRates
from model.evaluation.estimate import compute_wilson_interval
from model.evaluation.weaknesses import describe_weaknesses


def make_rates(count, **rates):
    names = ("fnmr", "flagged", "fmr", "eer", "insider_fmr")
    estimates = {name: compute_wilson_interval(rates.get(name, 0), count) for name in names}
    return ErrorRates(**estimates, genuine_attempts=count, stranger_attempts=count)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ({"fmr": 0.2}, "strangers were accepted in 20.0%"),
        ({"insider_fmr": 0.2}, "other enrolled people were accepted"),
        ({"flagged": 0.2, "fnmr": 0.6}, "20% of their own attempts were flagged"),
        ({"fnmr": 0.6}, "60% of their own attempts were not accepted"),
    ],
)
def test_describe_weaknesses_names_each_cause(rates, expected):
    (cause,) = describe_weaknesses(make_rates(100, **rates), 400, 0.01)
    assert expected in cause


def test_describe_weaknesses_ignores_insignificant_rate():
    assert describe_weaknesses(make_rates(5, flagged=0.2, fnmr=0.2), 20, 0.01) == []


def test_describe_weaknesses_accepts_target_fmr():
    assert describe_weaknesses(make_rates(1000, fmr=0.1), 400, 0.1) == []
