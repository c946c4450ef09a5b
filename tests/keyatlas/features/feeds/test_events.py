import json
from datetime import timedelta
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.feeds import checkpoints
from keyatlas.features.feeds.ocsf import (
    OCSF_VERSION,
    EventOrigin,
    build_login_event,
    build_test_event,
    serialise_json,
)
from keyatlas.features.feeds.service.feeds import read_events
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.review.service.reviews import review_sessions, undo_reviews
from keyatlas.features.review.service.snoozes import snooze_user
from model.verdict import Verdict
from store.feeds import PublishedLogin
from store.review.cases import ChangeKind
from tests.keyatlas.features.feeds.helpers import (
    CLI_ACTOR,
    get_attempt_seqs,
    get_event_uids,
    list_events,
    submit_unscored,
)
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_typical_body

SPECIAL_CHARACTERS = '=1+1 <b>x</b> ![a](b) "; DROP TABLE names; \u2028 \\ é'
ORIGIN = EventOrigin("https://keyatlas.example.org")


@cache
def load_schema():
    return get_ocsf_schema(version=OCSF_VERSION)


@cache
def get_validator(class_uid, profiles):
    schemas = OcsfJsonSchemaEmbedded(load_schema())
    name = schemas.lookup_class_name_from_uid(class_uid)
    return Draft202012Validator(schemas.get_class_schema(name, list(profiles)))


def find_schema_errors(event):
    """Return JSON Schema errors, deprecated attributes, and captions that mismatch their ids."""
    validator = get_validator(event["class_uid"], tuple(event["metadata"].get("profiles", ())))
    errors = [f"{error.json_path}: {error.message}" for error in validator.iter_errors(event)]
    [definition] = [c for c in load_schema()["classes"].values() if c["uid"] == event["class_uid"]]
    for name, attribute in definition["attributes"].items():
        if name in event and "@deprecated" in attribute:
            errors.append(f"{name} is deprecated")
        if name in event and "enum" in attribute and event[name] != 99:
            caption = attribute["enum"].get(str(event[name]), {}).get("caption")
            if event.get(attribute["sibling"]) != caption:
                errors.append(f"{attribute['sibling']} is not {caption}")
    return errors


def build_login(verdict, **fields):
    labels = dict.fromkeys(("id", "session", "source", "device", "application"))
    return PublishedLogin(1, "id", get_utc_now(), verdict, [], None, **{**labels, **fields})


def test_case_lifecycle_events_match_schema_and_omit_timings(context):
    change_settings(context, CLI_ACTOR, {"public_url": ORIGIN.url})
    body = build_typical_body(
        ENROLLED[0], source="192.0.2.7", device=SPECIAL_CHARACTERS, application=SPECIAL_CHARACTERS
    )
    send_login_body(context, body)
    replay = send_login_body(context, {**body, "id": "again", "session": "one"})
    list_events(context)
    send_login_body(context, {**body, "id": "and again", "session": "one"})
    for typist in ENROLLED[1:]:
        submit_unscored(context, user=typist.name, source="a kiosk")
    submit_unscored(context, 3)
    reviewed = review_sessions(context, CLI_ACTOR, [replay.seq], "impostor", note="Private words")
    undo_reviews(context, CLI_ACTOR, reviewed.review_seqs)
    for outcome in ("dismissed", "genuine"):
        review_sessions(context, CLI_ACTOR, [replay.seq + 2], outcome)
    checkpoints.CheckpointTimer(context.database).record_if_due()

    events = list_events(context)
    assert [find_schema_errors(each) for each in events] == [[]] * len(events)
    codes = {each["metadata"]["event_code"] for each in events}
    assert codes >= {"login.flagged", "audit.head", *(f"case.{kind}" for kind in ChangeKind)}
    text = json.dumps(events)
    assert "Private words" not in text
    assert not [time for time in body["keys"][3] if str(time) in text]

    about_replay = [each for each in events if each["unmapped"].get("case") == replay.seq]
    opened, _, closed, undone = about_replay
    assert [each["type_uid"] for each in about_replay] == [200401, 200402, 200403, 200402]
    assert [each["is_alert"] for each in about_replay] == [True, False, False, False]
    assert len({each["finding_info"]["uid"] for each in about_replay}) == 1
    assert opened["finding_info"]["src_url"] == f"{ORIGIN.url}/review?attempt={replay.seq}"
    assert opened["evidences"][0]["user"]["name"] == ENROLLED[0].name
    assert opened["evidences"][0]["src_endpoint"] == {"ip": "192.0.2.7", "uid": SPECIAL_CHARACTERS}
    assert (closed["verdict"], closed["status"], undone["status"]) == (
        "True Positive",
        "Resolved",
        "New",
    )
    joined = [each for each in events if each["metadata"]["event_code"] == "case.joined_incident"]
    assert len(joined) == 5
    assert len({each["metadata"]["correlation_uid"] for each in joined}) == 1


@pytest.mark.parametrize(
    "invalid_fields", [{"made_up": 1}, {"user": {}}, {"status": "Success"}, {"time": "noon"}]
)
def test_find_schema_errors_detects_invalid_field(invalid_fields):
    event = build_login_event(build_login("flagged"), "ann", ORIGIN).ocsf
    assert not find_schema_errors(event)
    assert find_schema_errors({**event, **invalid_fields})


def test_build_test_event_matches_schema():
    assert not find_schema_errors(build_test_event(ORIGIN).ocsf)


@pytest.mark.parametrize("verdict", Verdict)
def test_build_login_event_reports_success_only_if_accepted(verdict):
    event = build_login_event(build_login(verdict), None, ORIGIN).ocsf
    assert not find_schema_errors(event)
    assert (event["status_id"] == 1) == (verdict == "accepted")


@pytest.mark.parametrize(
    "source", [SPECIAL_CHARACTERS, "2001:db8::1", "fe80::1%<b>", "192.0.2.7:80"]
)
def test_serialise_json_keeps_user_input_on_one_line(source):
    event = build_login_event(
        build_login("flagged", source=source, session=SPECIAL_CHARACTERS),
        SPECIAL_CHARACTERS,
        ORIGIN,
    ).ocsf
    [line] = serialise_json(event).splitlines()
    assert not find_schema_errors(event)
    assert json.loads(line)["user"]["name"] == SPECIAL_CHARACTERS
    assert event["src_endpoint"] == {"ip" if source == "2001:db8::1" else "name": source}
    assert "<b>" not in event["message"]


@pytest.mark.parametrize("limit", [1, 3])
def test_read_events_paginates_in_order_without_duplicates(empty_context, limit):
    for source in ("a", "b"):
        submit_unscored(empty_context, 3, source=source)
        checkpoints.CheckpointTimer(empty_context.database).record_if_due()
    page, paged = read_events(empty_context, CLI_ACTOR, "start", limit=limit), []
    while page.items:
        paged += page.items
        assert page.more == (len(paged) < 10)
        page = read_events(empty_context, CLI_ACTOR, page.next, limit=limit)
    assert get_event_uids(paged) == get_event_uids(list_events(empty_context))
    assert [each["class_uid"] for each in paged] == [3002, 3002, 3002, 2004, 0] * 2
    assert page.next == read_events(empty_context, CLI_ACTOR, "now").next
    later = submit_unscored(empty_context, source="c")
    assert get_attempt_seqs(read_events(empty_context, CLI_ACTOR, page.next).items) == later


@pytest.mark.parametrize("template", ["{epoch_id}-5-0-0", "00000000-0-0-0"])
def test_read_events_rejects_cursor_that_would_skip_events(empty_context, template):
    epoch_id = read_events(empty_context, CLI_ACTOR).next.split("-")[0]
    with pytest.raises(ConflictError, match="another deployment"):
        read_events(empty_context, CLI_ACTOR, template.format(epoch_id=epoch_id))


def test_read_events_rejects_malformed_cursor(empty_context):
    with pytest.raises(InvalidInputError, match="A cursor is"):
        read_events(empty_context, CLI_ACTOR, "7")


def test_read_events_rejects_unknown_topic(empty_context):
    with pytest.raises(InvalidInputError, match="topics"):
        read_events(empty_context, CLI_ACTOR, "start", ["timings"])


def test_checkpoint_timer_publishes_verifiable_head_each_interval(empty_context, monkeypatch):
    timer = checkpoints.CheckpointTimer(empty_context.database)
    timer.record_if_due()
    submit_unscored(empty_context)
    timer.record_if_due()
    assert len(list_events(empty_context, "heads")) == 1
    monkeypatch.setattr(checkpoints, "INTERVAL_S", 0)
    timer.record_if_due()
    first, second = (each["unmapped"] for each in list_events(empty_context, "heads"))
    assert (first["cause"], second["cause"]) == ("started", "interval")
    assert first["audit_head"] != second["audit_head"]
    assert verify_trail(empty_context, CLI_ACTOR, second["audit_head"]).intact


def test_read_events_has_no_alert_for_snoozed_user(context):
    snoozed, other = (typist.name for typist in ENROLLED[:2])
    snooze_user(context, CLI_ACTOR, snoozed, timedelta(days=1))
    for user in (snoozed, other):
        submit_unscored(context, 3, user=user)

    alerts = list_events(context, "alerts")

    assert [alert["evidences"][0]["user"]["name"] for alert in alerts] == [other]


def test_read_events_omits_erased_user(context):
    retained, erased = (typist.name for typist in ENROLLED[:2])
    snooze_user(context, CLI_ACTOR, retained, timedelta(days=1))
    retained_seqs = submit_unscored(context, 3, user=retained, device=f"{erased} laptop")
    submit_unscored(context, 3, user=erased)
    assert len(list_events(context, "alerts")) == 1

    erase_user(context, CLI_ACTOR, erased)

    assert get_attempt_seqs(list_events(context)) == retained_seqs
    # A mention in another user's record stays unless an administrator redacts it.
    assert erased not in json.dumps(list_events(context)).replace(f"{erased} laptop", "")
