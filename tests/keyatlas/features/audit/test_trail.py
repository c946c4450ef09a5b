import csv
import io
from datetime import timedelta

import pytest

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service import trail
from keyatlas.features.audit.service.trail import (
    annotate_login,
    annotate_record,
    export_trail,
    list_login_notes,
    search_trail,
)
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from store.audit.chain import AuditKind
from tests.support.records import send_traffic


def test_search_trail_filters_by_kind_user_text_and_time(context):
    logins = send_traffic(context)

    def search_attempts(**query):
        found = search_trail(context, CLI_ACTOR, kinds=("decision",), **query)
        return [entry.attempt_seq for entry in reversed(found)]

    assert search_attempts() == [login.seq for login in logins]
    assert search_attempts(about=logins[0].user.upper()) == [login.seq for login in logins[::3]]
    assert search_attempts(text="FLAGGED") == [
        each.seq for each in logins if each.verdict == "flagged"
    ]
    assert (
        search_attempts(by="nobody at all")
        == search_attempts(start=get_utc_now() + timedelta(hours=1))
        == []
    )
    [newest] = search_trail(context, CLI_ACTOR, limit=1)
    assert search_attempts(before_seq=newest.seq, limit=1) == [logins[-2].seq]


def test_annotate_record_of_decision_annotates_login(context):
    login = send_traffic(context, rounds=0)[-1]
    [record] = search_trail(context, CLI_ACTOR, limit=1)
    annotate_record(context, CLI_ACTOR, record.seq, ' Said "not me". ')
    [note] = list_login_notes(context, CLI_ACTOR, login.id)
    assert (note.details["note"], note.subject) == ('Said "not me".', login.user)
    assert search_trail(context, CLI_ACTOR, text='"not me"') == [note]


def test_annotate_record_rejects_unknown_record(context):
    with pytest.raises(NotFoundError, match="no record"):
        annotate_record(context, CLI_ACTOR, 10**6, "Nothing is there.")


def test_annotate_record_rejects_empty_note(context):
    with pytest.raises(InvalidInputError, match="empty"):
        annotate_record(context, CLI_ACTOR, 1, " ")


def test_export_trail_is_audited_and_spreadsheet_safe(context):
    invite_users(context, CLI_ACTOR, [Invitee("=1+1")])
    rows = list(csv.DictReader(io.StringIO(export_trail(context, CLI_ACTOR, about="=1+1"))))
    assert {row["about"] for row in rows} == {"'=1+1"}
    assert verify_trail(context, CLI_ACTOR, rows[-1]["head"]).intact
    assert search_trail(context, CLI_ACTOR, limit=1)[0].details["what"] == "audit trail"


def test_export_trail_rejects_more_than_max_records(context, monkeypatch):
    monkeypatch.setattr(trail, "MAX_EXPORTED_RECORDS", 3)
    with pytest.raises(InvalidInputError, match="shorter period"):
        export_trail(context, CLI_ACTOR)


def test_search_trail_finds_each_record_by_its_displayed_text(context, monkeypatch):
    monkeypatch.setattr(trail, "_SEARCH_BATCH_SIZE", 7)
    login = send_traffic(context, rounds=0)[-1]
    change_settings(context, CLI_ACTOR, {"retention_days": 90, "adapt_profiles": False})
    annotate_login(context, CLI_ACTOR, login.seq, 'CORP\\José said "no"')
    with context.begin_unit_of_work(CLI_ACTOR) as unit_of_work:
        unit_of_work.add_audit_event(
            AuditKind.EXPORT, seqs=list(range(1000, 2234)), filters={"user": None}
        )
    entries = search_trail(context, CLI_ACTOR, limit=1000)
    assert "1,234 entries" in entries[0].summary

    for entry in {entry.kind: entry for entry in reversed(entries)}.values():
        cells = [entry.summary, *entry.summary.split("; "), entry.actor, entry.subject, entry.kind]
        for text in filter(None, cells):
            assert entry in search_trail(context, CLI_ACTOR, text=text, limit=1000), text


def test_search_trail_requires_the_words_in_order(context):
    login = send_traffic(context, rounds=0)[-1]
    annotate_login(context, CLI_ACTOR, login.seq, "phoned twice")

    assert search_trail(context, CLI_ACTOR, text="twice phoned") == []


def test_search_trail_combines_a_displayed_name_with_other_filters(context):
    first, second, *_ = send_traffic(context)

    assert search_trail(context, CLI_ACTOR, text=first.user, about=second.user) == []


def test_export_trail_writes_times_in_the_given_zone(context):
    text = export_trail(context, CLI_ACTOR, zone="Asia/Kolkata")

    assert {row["time"][-6:] for row in csv.DictReader(io.StringIO(text))} == {"+05:30"}
