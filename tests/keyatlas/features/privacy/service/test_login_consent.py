"""Consent that a site records during a login."""

import pytest

from keyatlas.application import open_application
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.privacy.service.consent import read_notice, record_login_consent

SITE = Actor("site", Role.APPLICATION)


@pytest.fixture
def context(empty_deployment):
    with open_application(empty_deployment.data_directory) as application:
        yield application


def list_actions(context, kind):
    entries = search_trail(context, CLI_ACTOR)
    return [entry.details["action"] for entry in entries if entry.kind == kind]


@pytest.mark.parametrize(("given", "expected"), [(True, "given"), (False, "declined")])
def test_record_login_consent_creates_user_once(context, given, expected):
    version = read_notice(context, SITE).version
    for name in ("Ada", "ada"):
        status = record_login_consent(context, SITE, name, given=given, notice_version=version)
        assert (status.user, status.consent) == ("Ada", expected)

    assert [user.consent for user in context.config.users.values()] == [expected]
    assert list_actions(context, "consent") == [expected]
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_record_login_consent_treats_later_refusal_as_withdrawal(context):
    record_login_consent(context, SITE, "ada", given=True)

    assert record_login_consent(context, SITE, "ada", given=False).consent == "withdrawal_pending"
    assert list_actions(context, "alert") == ["withdrawal requested"]


def test_record_login_consent_stores_nothing_for_outdated_notice(context):
    with pytest.raises(ConflictError, match="notice has changed"):
        record_login_consent(context, SITE, "ada", given=True, notice_version="outdated")

    assert record_login_consent(context, SITE, "ADA", given=True).user == "ADA"


def test_record_login_consent_rejects_invalid_name(context):
    with pytest.raises(InvalidInputError, match="control character"):
        record_login_consent(context, SITE, "a\nb", given=True)

    assert not context.config.users
