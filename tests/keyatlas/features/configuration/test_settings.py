import pytest

from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import (
    change_settings,
    read_configuration,
    set_password,
)
from keyatlas.features.enrolment.service.users import allow_top_up, confirm_user
from keyatlas.features.verification.service.rederivation import rederive_login
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body


@pytest.mark.slow
def test_settings_command_audits_old_and_new_value(empty_deployment):
    assert "90" in empty_deployment.run("settings", "retention_days=90", "sign_in_hours=12").stdout
    [record] = empty_deployment.call(search_trail, kinds=("settings",))
    assert record.details == {"setting": "retention_days", "was": 180, "now": 90}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("retention_days", 0),
        ("public_url", "https://example.org/path"),
        ("no_such_setting", 1),
        ("false_match_rate", "nan"),
        ("false_match_rate", None),
    ],
)
def test_change_settings_applies_nothing_if_one_value_is_invalid(context, name, value):
    before = read_configuration(context, CLI_ACTOR)
    changes = {"false_match_rate": 0.05, "sign_in_hours": 1, name: value}
    with pytest.raises(InvalidInputError, match=name):
        change_settings(context, CLI_ACTOR, changes)
    assert read_configuration(context, CLI_ACTOR) == before


def test_set_password_with_start_again_keeps_old_decisions_verifiable(context):
    old = send_login_body(context, build_login_body(ENROLLED[0]))
    with pytest.raises(ConflictError, match="enrol again"):
        set_password(context, CLI_ACTOR, "ten letter")
    set_password(context, CLI_ACTOR, "ten letter", start_again=True)
    assert send_login_body(context, build_login_body(ENROLLED[0], 1)).verdict == "unscored"
    assert rederive_login(context, CLI_ACTOR, old.seq).result.outcome == "matches"
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_set_password_with_start_again_resets_confirmation_and_top_up(context):
    name, before = ENROLLED[0].name, context.config.password
    allow_top_up(context, CLI_ACTOR, name)
    confirm_user(context, CLI_ACTOR, name)
    set_password(context, CLI_ACTOR, before.text, start_again=True)
    user = context.config.get_user(name)
    assert (user.confirmed, user.top_up_until) == (False, 0)
    assert context.config.password_version == before.version + 1


def test_set_password_corrects_imported_text_once(context):
    set_password(context, CLI_ACTOR, "ten letter")
    assert (context.config.password.text, context.config.password_version) == (
        "ten letter",
        1,
    )
    assert context.config.model
    assert verify_trail(context, CLI_ACTOR).problems == ()
    with pytest.raises(ConflictError, match="enrol again"):
        set_password(context, CLI_ACTOR, "ten others")


def test_set_password_rejects_correction_after_typed_enrolment(context):
    Enrollee(context, "newcomer", IMPOSTORS[0]).type_until(1)
    with pytest.raises(ConflictError, match="enrol again"):
        set_password(context, CLI_ACTOR, "ten letter")
