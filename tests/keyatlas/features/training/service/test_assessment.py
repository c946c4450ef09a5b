import pytest

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service.erasure import erase_user, finish_erasures
from keyatlas.features.training.service.assessment import (
    assess_deployment,
    export_assessment,
    get_latest_assessment,
)
from tests.support.enrolment import Enrollee
from tests.support.records import patch_training_in_process, send_traffic, set_clock_offset
from tests.support.typists import IMPOSTORS

pytestmark = pytest.mark.slow


USER_NAME = "qzxnewcomer"


@pytest.fixture
def report(context, monkeypatch):
    """A fresh assessment, of a deployment where one user is still enrolling."""
    patch_training_in_process(monkeypatch)
    Enrollee(context, USER_NAME, IMPOSTORS[4]).type_until(2)
    return assess_deployment(context, CLI_ACTOR)


def test_get_latest_assessment_is_none_before_assessment(context):
    assert get_latest_assessment(context, CLI_ACTOR) is None


def test_assess_deployment_names_poorly_protected_users(report):
    assert (report.logins_per_week, report.outdated) == (None, "")
    people = report.assessment.people
    assert USER_NAME in [report.names[user.person] for user in people if user.poorly_protected]


def test_get_latest_assessment_reflects_later_logins_and_settings(context, report, monkeypatch):
    logins = send_traffic(context)
    set_clock_offset(monkeypatch, days=3.5)
    change_settings(context, CLI_ACTOR, {"false_match_rate": 0.02})

    latest = get_latest_assessment(context, CLI_ACTOR)
    assert latest.logins_per_week == pytest.approx(2 * len(logins), rel=0.01)
    assert "false match rate" in latest.outdated


def test_erasure_removes_user_from_assessment(context, report):
    assessment_file = context.data_directory.assessment_file
    user_id = erase_user(context, CLI_ACTOR, USER_NAME)
    assert user_id in assessment_file.read_text()
    assert "erased" in get_latest_assessment(context, CLI_ACTOR).outdated
    assert USER_NAME not in export_assessment(context, CLI_ACTOR)

    finish_erasures(context, CLI_ACTOR)

    assert user_id not in assessment_file.read_text()
    latest = get_latest_assessment(context, CLI_ACTOR)
    assert "erased" in latest.outdated
    assert latest.assessment.overall == report.assessment.overall
