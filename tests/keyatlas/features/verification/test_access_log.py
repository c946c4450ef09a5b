import pytest

from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.review.service.cases import read_session
from keyatlas.features.review.service.search import search_logins
from keyatlas.features.verification.service.logins import list_logins, read_login
from keyatlas.features.visualisation.service.explanation import explain_login
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_typical_body

READER = Actor("reader", Role.AUDITOR)


def list_access_records(context):
    records = search_trail(context, CLI_ACTOR, kinds=("access",))
    return [(record.actor, record.subject) for record in records]


@pytest.mark.parametrize("read", [read_login, read_session, explain_login])
def test_repeated_read_of_login_is_recorded_once(context, read):
    login = send_login_body(context, build_typical_body(ENROLLED[0]))
    for _ in range(2):
        read(context, READER, login.seq)
    assert list_access_records(context) == [("reader", ENROLLED[0].name)]


@pytest.mark.parametrize("read", [list_logins, search_logins])
def test_listing_is_recorded_for_each_user(context, read):
    for typist in ENROLLED[:2]:
        send_login_body(context, build_typical_body(typist))
    read(context, READER)
    assert sorted(list_access_records(context)) == [("reader", each.name) for each in ENROLLED[:2]]
