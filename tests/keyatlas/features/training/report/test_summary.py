from keyatlas.features.training.report.summary import summarise_result
from tests.keyatlas.features.training.report.results import MARKUP, make_assessment, make_evaluation


def test_summarise_result_shows_fmr_and_worst_user():
    lines = summarise_result(make_evaluation())
    assert lines[0] == ("Strangers accepted (1% asked for)", "0.50% (0.20% to 0.90%)")
    assert dict(lines)["Least protected"] == f"{MARKUP} (equal error rate 8.0%)"


def test_summarise_result_shows_names_and_unmeasured_rates():
    lines = dict(summarise_result(make_assessment(), {"id-2": "second"}))
    assert lines["Equal error rate"] == "not measured"
    assert lines["False flags per 1,000 logins"] == "20 (10 to 40)"
    assert lines["Poorly protected"] == "second"
    assert lines["Note"] == "There are no impostors."
