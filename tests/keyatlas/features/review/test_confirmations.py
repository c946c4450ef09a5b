"""Confirmations that a login passed another factor, for the fixed password and a user's own."""

import pytest

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.roster import read_person
from keyatlas.features.review.service.cases import read_queue, read_session
from keyatlas.features.review.service.confirmations import CONFIRMED_NOTE, confirm_attempt
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.verification.service.profiles import freeze_profile
from keyatlas.features.verification.service.rederivation import rederive_all
from store import profile_log
from tests.support.own_passwords import IMPOSTOR, KEY_COUNT, NAME, SITE, STAFF, TYPIST, Site
from tests.support.records import set_clock_offset
from tests.support.typists import write_attempts


@pytest.fixture(params=["fixed", "own"])
def site(request, empty_deployment, tmp_path):
    with open_application(empty_deployment.data_directory) as context:
        if request.param == "own":
            yield Site(context)
        else:
            # The file sets the fixed password's key count.
            file = write_attempts(tmp_path / "other.csv", [IMPOSTOR], first=500, count=2)
            import_attempts(context, STAFF, read_attempts([file]))
            yield Site(context, credential_id=None)


def list_open_cases(site):
    return read_queue(site.context, STAFF, ["open"]).items


def count_log_entries(site):
    with site.context.database.read() as cursor:
        return len(profile_log.list_user_entries(cursor, site.context.config.get_user(NAME).id))


def test_five_confirmations_protect_user_and_leave_no_case(site):
    assert [each.remaining for each in site.enrol_user()] == [4, 3, 2, 1, 0]

    assert site.send_login().verdict == "accepted"
    assert list_open_cases(site) == []
    assert read_person(site.context, STAFF, NAME).stage.startswith("protected")
    assert verify_trail(site.context, STAFF).problems == ()


def test_confirmation_is_idempotent(site):
    login = site.send_login()
    first = site.confirm_login(login)
    site.confirm_login(site.send_login())

    assert site.confirm_login(login) == first
    assert count_log_entries(site) == 2


def test_confirmation_closes_flagged_case_with_reason(site):
    site.enrol_user()
    login = site.send_login(IMPOSTOR)
    assert len(list_open_cases(site)) == 1

    assert site.confirm_login(login).effect == "adapted"
    session = read_session(site.context, STAFF, login.seq)
    assert (session.case.state, session.steps[-1].note) == ("genuine", CONFIRMED_NOTE)
    assert verify_trail(site.context, STAFF).problems == ()


def test_confirmations_teach_new_keyboard(site):
    site.enrol_user()
    logins = []
    for _ in range(12):
        logins.append(site.send_login(IMPOSTOR, device="dock"))
        site.confirm_login(logins[-1])

    assert logins[0].verdict == "flagged"
    assert logins[-1].score <= site.context.config.thresholds.accept
    assert rederive_all(site.context, STAFF).matched == 12


def test_confirmed_uncertain_login_is_not_abandoned(site, monkeypatch):
    site.enrol_user()
    for _ in range(3):
        site.confirm_login(site.send_login(IMPOSTOR, session="failed"))
    login = site.send_login(session="next")
    assert login.verdict == "uncertain"
    site.confirm_login(login)
    set_clock_offset(monkeypatch, minutes=3)

    assert list_open_cases(site) == []


def test_confirmation_does_not_cover_later_attempt_of_session(site):
    site.enrol_user()
    first = site.send_login(IMPOSTOR, session="shared")
    site.send_login(IMPOSTOR, session="shared")
    site.confirm_login(first)

    assert len(list_open_cases(site)) == 1


def test_confirmation_leaves_frozen_profile_unchanged(site):
    site.enrol_user()
    freeze_profile(site.context, STAFF, NAME)

    assert site.confirm_login(site.send_login(IMPOSTOR)).effect == "none"
    assert (count_log_entries(site), list_open_cases(site)) == (5, [])


@pytest.mark.parametrize("is_enrolled", [False, True])
@pytest.mark.parametrize(
    ("reason", "fields"),
    [
        ("replay", {"keys": TYPIST.generate_attempts(1, 1)[0].tolist()}),
        ("scripted", {"keys": [(60.0 * key, 60.0 * key + 30) for key in range(KEY_COUNT)]}),
        ("pasted", {"problem": "pasted"}),
        ("unknown_user", {"user": "unknown", "id": "given"}),
    ],
)
def test_confirmation_rejects_unusable_attempt(site, is_enrolled, reason, fields):
    if is_enrolled:
        site.enrol_user()
    site.send_login()
    login = site.send_login(**fields)
    entry_count = count_log_entries(site)

    with pytest.raises(ConflictError, match=reason):
        confirm_attempt(site.context, SITE, login.id or fields["id"])
    assert count_log_entries(site) == entry_count


def test_confirmation_rejects_unknown_id(site):
    with pytest.raises(NotFoundError, match="no such login"):
        confirm_attempt(site.context, SITE, "unknown")


def test_confirmation_rejects_login_reviewed_as_impostor(site):
    login = site.send_login()
    review_sessions(site.context, STAFF, [login.seq], "impostor")

    with pytest.raises(ConflictError, match="impostor"):
        site.confirm_login(login)


def test_impostor_review_retracts_confirmed_enrolment(site):
    login = site.send_login(IMPOSTOR)
    site.confirm_login(login)

    assert review_sessions(site.context, STAFF, [login.seq], "impostor").retracted == 1
    assert site.confirm_login(site.send_login()).remaining == 4
