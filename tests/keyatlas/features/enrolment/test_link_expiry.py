from dataclasses import replace

import pytest

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.link_expiry import set_missing_link_expiry
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.features.enrolment.service.repetitions import read_enrolment
from store.rows import update
from tests.support.enrolment import Enrollee
from tests.support.records import set_clock_offset
from tests.support.typists import IMPOSTORS


@pytest.fixture
def enrollee(context):
    return Enrollee(context, "newcomer", IMPOSTORS[0], agrees=False)


def test_link_expires_30_days_after_last_use(context, enrollee, monkeypatch):
    set_clock_offset(monkeypatch, days=29)
    enrollee.run(read_enrolment)
    set_clock_offset(monkeypatch, days=58.9)
    assert enrollee.actor is not None
    set_clock_offset(monkeypatch, days=59.1)
    assert enrollee.actor is None
    assert verify_trail(context, CLI_ACTOR).intact


def test_invite_replaces_expired_link(context, enrollee, monkeypatch):
    set_clock_offset(monkeypatch, days=31)
    [invitation] = invite_users(context, CLI_ACTOR, [Invitee("newcomer")])
    assert invitation.path
    assert sum(token.kind == "invitation" for token in context.config.tables.tokens) == 1


def test_format_1_link_expires_30_days_after_upgrade(context, enrollee, monkeypatch):
    with context.begin_unit_of_work(CLI_ACTOR) as unit_of_work:
        link = context.config.invitations[enrollee.actor.id]
        update(unit_of_work.cursor, replace(link, expires_at=None))
    set_clock_offset(monkeypatch, days=100)
    set_missing_link_expiry(context)
    assert enrollee.actor is not None
    set_clock_offset(monkeypatch, days=131)
    assert enrollee.actor is None
