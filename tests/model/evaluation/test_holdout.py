import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from model.evaluation.assessment import Assessment
from model.evaluation.errors import InsufficientDataError
from model.evaluation.holdout import assess_holdout, make_holdout_splits
from model.evaluation.options import EvaluationOptions
from tests.model.evaluation.data import TINY_EFFORT, simulate_enrolment

pytestmark = pytest.mark.slow

QUICK_OPTIONS = EvaluationOptions(effort=TINY_EFFORT)


@pytest.fixture(scope="module")
def assessment():
    data = simulate_enrolment([80, 80, 80, 80, 7])
    data.keys_ms[60:80] *= 3  # the first person's typing changes beyond recognition
    return assess_holdout(data, QUICK_OPTIONS)


def test_assess_holdout_reports_user_with_changed_typing(assessment):
    changed, *others, _ = assessment.people
    assert changed.poorly_protected
    assert "own attempts were flagged" in changed.cause
    assert any("flagged" not in person.cause for person in others)


def test_assess_holdout_reports_user_still_enrolling(assessment):
    enrolling = assessment.people[-1]
    assert (enrolling.rates, enrolling.poorly_protected) == (None, True)
    assert "7 of 20" in enrolling.cause


def test_estimate_false_flags_scales_with_login_count(assessment):
    flag_rates = [person.rates.flagged.value for person in assessment.people if person.rates]
    weekly = assessment.estimate_false_flags(400)
    assert weekly.value == pytest.approx(400 * np.mean(flag_rates))
    assert weekly.low < weekly.value < weekly.high


def test_assessment_round_trips_through_json(assessment):
    adapter = TypeAdapter(Assessment)
    assert adapter.validate_json(adapter.dump_json(assessment)) == assessment


def test_assessment_imports_without_torch_or_sklearn():
    code = "import sys, model.evaluation.assessment; print({'torch', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_assess_holdout_omits_fmr_for_single_user():
    result = assess_holdout(simulate_enrolment([20]), QUICK_OPTIONS)
    assert (result.overall.fmr, result.overall.eer, result.strangers) == (None, None, 0)
    assert result.overall.genuine_attempts == 5
    assert result.overall.flagged.high > 0.4
    assert "no impostors" in result.notes[0]
    assert "more false flags" in result.notes[1]


def test_assess_holdout_rejects_unfinished_enrolment():
    with pytest.raises(InsufficientDataError, match="20 repetitions"):
        assess_holdout(simulate_enrolment([19, 19]), QUICK_OPTIONS)


@pytest.mark.parametrize("user_count", [2, 3, 9])
def test_make_holdout_splits_tests_every_user_regardless_of_ids(user_count):
    data = simulate_enrolment([40] * user_count)
    renamed = replace(data, person=np.repeat([f"id-{99 - n}" for n in range(user_count)], 40))
    splits = make_holdout_splits(data, seed=0)
    assert {user for split in splits for user in split.users} == set(data.person)
    for split, renamed_split in zip(splits, make_holdout_splits(renamed, seed=0), strict=True):
        assert split.impostors
        assert not set(split.impostors) & set(split.get_enrolment().person)
        np.testing.assert_array_equal(
            split.get_enrolment().keys_ms, renamed_split.get_enrolment().keys_ms
        )
