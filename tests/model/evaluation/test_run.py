from dataclasses import replace

import numpy as np
import pytest

from keyatlas.features.training.report.metric_labels import METRIC_TABLES
from keyatlas.features.training.report.writer import write_report
from model.evaluation.options import EvaluationOptions
from model.evaluation.run import evaluate
from tests.model.evaluation.data import TINY_EFFORT, simulate_enrolment

pytestmark = pytest.mark.slow

QUICK_OPTIONS = EvaluationOptions(effort=TINY_EFFORT, folds=1)


@pytest.fixture(scope="module")
def full_evaluation():
    fractions = []
    options = replace(QUICK_OPTIONS, compare_encodings=True)
    result = evaluate(
        simulate_enrolment([120] * 7), options, lambda _, done: fractions.append(done)
    )
    return result, fractions


def test_evaluate_measures_every_labelled_metric(full_evaluation):
    result, _ = full_evaluation
    assert result.unmeasured == ()
    assert set(result.figures) == {
        metric.name for table in METRIC_TABLES.values() for metric in table
    }
    assert set(result.det) == {"novice", "practised", "insider"}
    assert [point.at for point in result.by_sitting["adaptive"]] == [4, 5, 6]
    assert [point.at for point in result.by_enrolment_size["first"]] == [20, 30, 50]


def test_evaluate_ranks_users_by_eer(full_evaluation):
    result, _ = full_evaluation
    rates = [user.figures["eer_practised"] for user in result.users]
    assert rates == sorted(rates, reverse=True)
    assert result.figures["eer_practised"].value == pytest.approx(np.mean(rates))
    assert np.mean(rates) < 0.15


def test_evaluate_compares_methods_with_keyatlas(full_evaluation):
    result, _ = full_evaluation
    assert (len(result.baselines), len(result.encodings)) == (5, 4)
    reference_eer = result.figures["eer_practised"].value
    for method in result.baselines + result.encodings:
        assert method.excess.value == pytest.approx(
            method.figures["eer_practised"].value - reference_eer
        )


def test_evaluate_reports_increasing_progress(full_evaluation):
    _, fractions = full_evaluation
    assert (np.diff(fractions) >= -1e-9).all()
    assert (fractions[0], fractions[-1]) == (0, 1)


def test_evaluate_lists_unmeasured_metrics_for_minimal_data(tmp_path):
    data = simulate_enrolment([25, 1], key_count=6, sitting_size=1000)
    result = evaluate(data, replace(QUICK_OPTIONS, folds=5, with_map=False))
    assert (result.data.folds, result.data.users) == (1, 1)
    assert result.figures["eer_practised"].low is None
    assert not {"eer_insider", "eer_newcomer", "map_silhouette"} & set(result.figures)
    assert len(result.baselines) == 3
    page = write_report(result, tmp_path / "report.html", source="tiny.csv").read_text("utf-8")
    for gap in ("Protection of 1 of the 2", "Error against sitting", "Extra trees and the plain"):
        assert gap in page


def test_evaluate_pools_uneven_interleaved_data():
    data = simulate_enrolment([70, 30, 12, 45], key_count=16)
    repetition = np.concatenate(
        [np.arange(len(rows)) for rows in data.group_rows_by_person().values()]
    )
    options = replace(QUICK_OPTIONS, folds=2, baselines=False, with_map=False)
    result = evaluate(data.take(np.argsort(repetition, stable=True)), options)
    assert {user.person for user in result.users} == {"sim-01", "sim-02", "sim-04"}
    assert result.figures["eer_insider"].value < 0.2
    assert result.baselines == ()


@pytest.mark.parametrize("options", [{"folds": 0}, {"folds": 6}, {"effort": 0}, {"seed": -1}])
def test_evaluation_options_reject_invalid_values(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        EvaluationOptions(**options)
