"""Policies: the action in a login's response, validation, the audit trail and the preview."""

from datetime import timedelta

import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.policy import service
from keyatlas.features.policy.service import (
    ActionTotal,
    delete_policy,
    list_applications,
    list_policies,
    preview_policy,
    set_policy,
)
from keyatlas.features.policy.validation import merge_rules, normalise_origin
from keyatlas.features.verification.policy import DEFAULT_RULES, Policy
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.logins import submit_login
from tests.support.typists import ENROLLED, build_login_body, build_typical_body


@pytest.fixture
def empty_context(empty_deployment):
    with open_application(empty_deployment.data_directory) as application:
        yield application


def submit(context, body):
    return submit_login(context, CLI_ACTOR, LoginSubmission(**body)).result()


def submit_pasted(context, application):
    return submit(context, build_login_body(ENROLLED[0], problem="pasted", application=application))


@pytest.mark.parametrize(
    ("mode", "application", "expected_action"),
    [
        (None, "wiki", "allow"),
        ("enforce", "wiki", "step_up"),
        ("enforce", "WIKI", "step_up"),
        ("enforce", "mail", "allow"),
        ("enforce", None, "allow"),
    ],
)
def test_submit_login_applies_only_enforced_policy_of_its_application(
    empty_context, mode, application, expected_action
):
    set_policy(empty_context, CLI_ACTOR, "Wiki", mode=mode)

    assert submit_pasted(empty_context, application).action == expected_action


@pytest.mark.parametrize(
    ("changes", "verdict", "reasons", "expected_action"),
    [
        ({}, "accepted", [], "allow"),
        ({}, "uncertain", [], "step_up"),
        ({}, "flagged", ["burst"], "step_up"),
        ({}, "flagged", ["replay"], "deny"),
        ({}, "unscored", ["exempt"], "allow"),
        ({}, "unscored", ["unknown_user"], "step_up"),
        ({}, "unscored", ["withdrawal_pending"], "step_up"),
        ({"accepted.burst": "allow"}, "flagged", ["burst"], "step_up"),
        ({"flagged.burst": "allow"}, "flagged", ["burst", "scripted"], "deny"),
    ],
)
def test_apply_rules_returns_strictest_matching_action(changes, verdict, reasons, expected_action):
    policy = Policy("wiki", rules=merge_rules(DEFAULT_RULES, changes))

    assert policy.apply_rules(verdict, reasons) == expected_action


def test_merge_rules_restores_defaults():
    changed = merge_rules(DEFAULT_RULES, {"flagged": "deny", "unscored.ime": "allow"})

    assert merge_rules(changed, {"flagged": "default", "unscored.ime": "default"}) == DEFAULT_RULES


def test_set_policy_keeps_omitted_values(empty_context):
    options = {"origins": ["https://wiki.example.org"], "pass_minutes": 5, "proxy_step_up": True}
    expected = set_policy(
        empty_context, CLI_ACTOR, "wiki", mode="enforce", rules={"flagged": "deny"}, **options
    )

    set_policy(empty_context, CLI_ACTOR, "WIKI")

    assert list_policies(empty_context, CLI_ACTOR) == [expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "block"}, "mode must be one of monitor, enforce"),
        ({"rules": {"pasted": "allow"}}, "verdict in the condition 'pasted'"),
        ({"rules": {"unscored.pated": "allow"}}, "unknown reason"),
        ({"rules": {"flagged": "block"}}, "action for 'flagged'"),
        ({"origins": ["https://wiki.example.org/path"]}, "no path"),
        ({"origins": ["https://name@wiki.example.org"]}, "no path"),
        ({"origins": ["http://wiki.example.org"]}, "must use https"),
        ({"pass_minutes": 0}, "pass_minutes=0"),
    ],
)
def test_set_policy_rejects_invalid_input(empty_context, options, message):
    with pytest.raises(InvalidInputError, match=message):
        set_policy(empty_context, CLI_ACTOR, "wiki", **options)

    assert list_policies(empty_context, CLI_ACTOR) == []


def test_normalise_origin_omits_default_port():
    assert normalise_origin("HTTPS://Wiki.example.org:443/") == "https://wiki.example.org"


def test_delete_policy_restores_allow(empty_context):
    set_policy(empty_context, CLI_ACTOR, "wiki", mode="enforce")

    delete_policy(empty_context, CLI_ACTOR, "wiki")

    assert submit_pasted(empty_context, "wiki").action == "allow"


def test_delete_policy_rejects_unknown_application(empty_context):
    with pytest.raises(NotFoundError, match="application='wiki'"):
        delete_policy(empty_context, CLI_ACTOR, "wiki")


def test_verify_trail_detects_external_policy_edit(empty_context):
    set_policy(empty_context, CLI_ACTOR, "wiki", mode="enforce")
    assert verify_trail(empty_context, CLI_ACTOR).problems == ()

    with empty_context.database.write() as cursor:
        cursor.execute("UPDATE policies SET mode = 'monitor'")

    [problem] = verify_trail(empty_context, CLI_ACTOR).problems
    assert "policy of wiki was edited" in problem


def test_preview_policy_counts_actions_of_enforcement(context):
    accepted_body = build_typical_body(ENROLLED[0], application="wiki")
    submit(context, accepted_body)
    submit(context, {**accepted_body, "id": "replay"})
    for application in ("wiki", "Wiki", "mail"):
        submit_pasted(context, application)

    preview = preview_policy(context, CLI_ACTOR, "wiki")

    assert preview.totals == {
        "allow": ActionTotal(1, 1),
        "step_up": ActionTotal(2, 1),
        "deny": ActionTotal(1, 1),
    }
    assert (preview.rows[0].reasons, preview.rows[0].attempt_count) == (["pasted"], 2)


def test_preview_policy_applies_rules_without_storing_them(empty_context):
    submit_pasted(empty_context, "wiki")

    preview = preview_policy(empty_context, CLI_ACTOR, "wiki", {"unscored": "deny"})

    assert preview.totals["deny"].attempt_count == 1
    assert list_policies(empty_context, CLI_ACTOR) == []


def test_preview_policy_omits_logins_older_than_seven_days(empty_context, monkeypatch):
    submit_pasted(empty_context, "wiki")
    monkeypatch.setattr(service, "get_utc_now", lambda: get_utc_now() + timedelta(days=7, hours=1))

    assert preview_policy(empty_context, CLI_ACTOR, "wiki").attempt_count == 0


def test_list_applications_includes_those_without_policy(context):
    set_policy(context, CLI_ACTOR, "wiki")
    for application in ("Wiki", "mail"):
        submit_pasted(context, application)

    assert list_applications(context, CLI_ACTOR) == ["wiki", "mail"]
