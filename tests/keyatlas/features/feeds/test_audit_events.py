import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from keyatlas.application import open_application
from keyatlas.core.permissions import Role
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.users import suspend_user
from keyatlas.features.feeds.audit_rules import ACTION_RULES, KIND_RULES, AlertRule
from keyatlas.features.feeds.service.feeds import read_events
from keyatlas.features.privacy.service.consent import exempt_user
from keyatlas.features.review.service.snoozes import snooze_user
from store.audit.chain import AuditKind
from store.feeds import list_destinations
from tests import formats
from tests.keyatlas.features.feeds.helpers import (
    CLI_ACTOR,
    create_feed,
    deliver,
    get_feed,
    list_events,
    submit_unscored,
)
from tests.keyatlas.features.feeds.test_events import find_schema_errors
from tests.support.deployment import Deployment
from tests.support.typists import ENROLLED

USER = ENROLLED[0].name
ALL_RULES = {(kind, "other"): rule for kind, rule in KIND_RULES.items()} | ACTION_RULES


def add_record(context, kind, **details):
    with context.begin_unit_of_work(CLI_ACTOR) as unit_of_work:
        unit_of_work.add_audit_event(kind, "subject-id", **details)


def test_every_audit_kind_is_classified():
    assert set(KIND_RULES) == set(AuditKind)


def test_every_rule_gives_one_valid_event_or_none(empty_context):
    for (kind, action), rule in ALL_RULES.items():
        cursor = read_events(empty_context, CLI_ACTOR, "now").next
        add_record(empty_context, kind, action=action, note="Private words")

        found = read_events(empty_context, CLI_ACTOR, cursor).items

        assert [find_schema_errors(event) for event in found] == ([[]] if rule else []), (
            kind,
            action,
        )
        assert "Private words" not in json.dumps(found)


@pytest.mark.parametrize(
    ("operate", "event_code", "entity_name"),
    [
        (
            lambda m: change_settings(m, CLI_ACTOR, {"false_match_rate": 0.1}),
            "change.settings",
            "false_match_rate",
        ),
        (
            lambda m: create_account(m, CLI_ACTOR, "new-admin", Role.ADMIN),
            "change.account",
            "new-admin",
        ),
        (lambda m: create_token(m, CLI_ACTOR, Role.AGENT), "change.token", "agent token"),
        (lambda m: suspend_user(m, CLI_ACTOR, USER), "change.user", USER),
        (lambda m: exempt_user(m, CLI_ACTOR, USER), "change.consent", USER),
        (lambda m: snooze_user(m, CLI_ACTOR, USER, timedelta(days=1)), "change.snooze", USER),
    ],
)
def test_change_reaches_webhook_with_default_topics(
    context, receiver, operate, event_code, entity_name
):
    feed = create_feed(context, receiver.url, topics=None)

    operate(context)
    deliver(context, feed)

    event = [each["data"] for each in receiver.payloads if each["type"] == event_code][-1]
    assert not find_schema_errors(event)
    assert event["entity"]["name"].startswith(entity_name)
    assert event["actor"]["user"]["uid"] == CLI_ACTOR.id


def test_setting_event_has_old_and_new_value_outside_message(empty_context):
    change_settings(empty_context, CLI_ACTOR, {"privacy_contact": "<b>first</b>"})
    change_settings(empty_context, CLI_ACTOR, {"privacy_contact": "<b>second</b>"})

    event = list_events(empty_context, "changes")[-1]

    assert (event["unmapped"]["was"], event["unmapped"]["now"]) == ("<b>first</b>", "<b>second</b>")
    assert event["message"] == "Settings: privacy_contact changed."


def test_alert_rule_publishes_finding_on_alerts_topic_only(empty_context, receiver, monkeypatch):
    rule = AlertRule("example", "An example", "It needs attention.")
    monkeypatch.setitem(ACTION_RULES, (AuditKind.USER, "example"), rule)
    feed = create_feed(empty_context, receiver.url, ["alerts"])
    cursor = read_events(empty_context, CLI_ACTOR, "now").next

    add_record(empty_context, AuditKind.USER, action="example")

    [event] = read_events(empty_context, CLI_ACTOR, cursor, ["alerts"]).items
    assert not find_schema_errors(event)
    assert (event["is_alert"], event["metadata"]["event_code"]) == (True, "alert.example")
    assert get_feed(empty_context, feed).backlog == 1
    assert read_events(empty_context, CLI_ACTOR, cursor, ["changes"]).items == []


def test_cursor_advances_past_unpublished_records(empty_context):
    cursor = read_events(empty_context, CLI_ACTOR, "now").next
    submit_unscored(empty_context)

    page = read_events(empty_context, CLI_ACTOR, cursor, ["changes"])

    assert page.items == []
    assert (
        page.next.split("-")[-1] == read_events(empty_context, CLI_ACTOR, "now").next.split("-")[-1]
    )


def test_format_1_feed_gets_changes_from_migration_onwards(tmp_path):
    shutil.unpack_archive(Path(formats.__file__).with_name("format-1.zip"), tmp_path)
    with open_application(Deployment(tmp_path / "home").data_directory) as context:
        with context.database.read() as cursor:
            [destination] = list_destinations(cursor)
        suspend_user(context, CLI_ACTOR, USER)

        page = read_events(context, CLI_ACTOR, destination.position, ["changes"])

    assert destination.topics == ["alerts", "heads", "changes"]
    assert [event["message"] for event in page.items] == ["User: suspended."]
