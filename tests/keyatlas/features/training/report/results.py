"""Synthetic results for report tests."""

from keyatlas.features.training.report.metric_labels import METRIC_TABLES
from model.evaluation.assessment import Assessment, ErrorRates, PersonAssessment
from model.evaluation.estimate import Estimate
from model.evaluation.options import EvaluationOptions
from model.evaluation.results import (
    DatasetSummary,
    DetCurve,
    Evaluation,
    MethodResult,
    TrendPoint,
    UserMetrics,
)

MARKUP = '</script><a href="https://example.invalid">Zoë</a> &amp; %{y} $x$ <img src=x>'
LOW_RATE = Estimate(0.005, 0.002, 0.009)


def make_method_result(name, low, high):
    det = DetCurve((0.01, 0.1, 0.5), (0.2, 0.05, 0.0))
    return MethodResult(
        name, {"eer_practised": LOW_RATE}, Estimate((low + high) / 2, low, high), det
    )


def make_evaluation(**values):
    figures = {metric.name: LOW_RATE for table in METRIC_TABLES.values() for metric in table}
    figures |= {
        name: Estimate(value) for name, value in ({"genuine_accepted": 0.95} | values).items()
    }
    user_metrics = {name: estimate.value for name, estimate in figures.items()}
    trend = (TrendPoint(20, 9, LOW_RATE), TrendPoint(50, 1, Estimate(0.01)))
    methods = (make_method_result("keyatlas", 0, 0), make_method_result("Extra trees", -0.01, 0.02))
    return Evaluation(
        options=EvaluationOptions(),
        data=DatasetSummary(people=30, attempts=3000, key_count=11, users=2, folds=5),
        figures=figures,
        det={"practised": methods[0].det},
        users=(
            UserMetrics(MARKUP, user_metrics | {"eer_practised": 0.08}),
            UserMetrics("007", user_metrics),
        ),
        by_enrolment_size={"first": trend},
        by_sitting={"frozen": trend},
        baselines=methods,
        encodings=methods,
        unmeasured=(),
    )


def make_assessment():
    rates = ErrorRates(LOW_RATE, Estimate(0.02, 0.01, 0.04), None, None, None, 50, 0)
    people = (
        PersonAssessment("id-1", 200, rates, False, ""),
        PersonAssessment("id-2", 3, None, True, "Still enrolling."),
    )
    return Assessment(0.01, rates, people, 0, ("There are no impostors.",))
