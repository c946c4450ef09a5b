from dataclasses import replace

import pytest

from keyatlas.features.training.report.findings import compare_with_keyatlas, iter_findings
from tests.keyatlas.features.training.report.results import make_evaluation, make_method_result


def test_iter_findings_is_empty_for_good_result():
    assert list(iter_findings(make_evaluation())) == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("strangers_accepted", 0.05, "5.0% of attempts, though 1% was asked for"),
        ("forgery_in_sessions", 0.4, "40.0% of users fell"),
        ("forgery_alone", 0.4, "waits 15 minutes"),
        ("poisoning_gain_owner_away", 0.03, "3.0 points more often"),
        ("genuine_flagged", 0.1, "false flag"),
        ("genuine_accepted", 0.7, "30.0% of owners' attempts were not accepted"),
        ("eer_practised", 0.2, "for 1 of 2 users"),
    ],
)
def test_iter_findings_reports_each_weakness(name, value, expected):
    (finding,) = iter_findings(make_evaluation(**{name: value}))
    assert expected in finding


def test_iter_findings_reports_better_baseline():
    baselines = (
        make_method_result("keyatlas", 0, 0),
        make_method_result("Extra trees", -0.02, -0.01),
    )
    (finding,) = iter_findings(replace(make_evaluation(), baselines=baselines))
    assert "Extra trees" in finding


def test_compare_with_keyatlas_requires_interval_to_exclude_zero():
    assert compare_with_keyatlas(make_method_result("baseline", 0.001, 0.05)) == "worse"
    assert (
        compare_with_keyatlas(make_method_result("baseline", -0.001, 0.05)) == "no clear difference"
    )
