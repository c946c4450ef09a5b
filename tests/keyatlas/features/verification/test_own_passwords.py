"""Logins with a `credential_id`: scoring, cases, replacement, sealing and deletion."""

from datetime import timedelta

import pytest
from pydantic import ValidationError

from capture.simulation import simulate_typists
from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.enrolment.service.roster import read_person
from keyatlas.features.enrolment.service.users import reset_enrolment
from keyatlas.features.privacy.service.consent import exempt_user
from keyatlas.features.privacy.service.erasure import erase_user, set_legal_hold
from keyatlas.features.privacy.service.replaced_passwords import delete_replaced_timings
from keyatlas.features.privacy.service.retention import expire_old_records
from keyatlas.features.review.service.cases import read_queue
from keyatlas.features.verification.batch import LoginRequest, verify_batch
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.profiles import roll_back_profile
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.support.own_passwords import IMPOSTOR, NAME, SITE, STAFF, TYPIST, Site
from tests.support.records import find_files_containing
from tests.support.typists import ENROLLED, build_typical_body

[SHORT_TYPIST] = simulate_typists(1, 8, seed=9)


@pytest.fixture
def site(empty_deployment):
    with open_application(empty_deployment.data_directory) as context:
        yield Site(context)


def count_rows(site, table):
    with site.context.database.read() as cursor:
        [(count,)] = cursor.execute(f"SELECT count(*) FROM {table}").fetchall()
    return count


def list_open_causes(site):
    return [group.case.cause for group in read_queue(site.context, STAFF, ["open"]).items]


def assert_auditable(site):
    assert verify_trail(site.context, STAFF).problems == ()
    assert rederive_all(site.context, STAFF).is_valid


def test_five_confirmed_logins_protect_user_without_fixed_password(site):
    results = site.enrol_user()

    assert [(each.effect, each.remaining) for each in results] == [
        ("enrolled", remaining) for remaining in (4, 3, 2, 1, 0)
    ]
    assert site.send_login().verdict == "accepted"
    assert site.send_login(IMPOSTOR).verdict == "flagged"
    assert read_person(site.context, STAFF, NAME).stage == "protected by own password"


def test_unconfirmed_logins_enrol_nobody_and_open_no_case(site):
    assert {tuple(site.send_login().reasons) for _ in range(8)} == {("still_enrolling",)}
    assert list_open_causes(site) == []


def test_no_timings_are_stored_without_consent(site):
    assert site.send_login(user="unknown").reasons == ["unknown_user"]
    assert (count_rows(site, "secret_timings"), count_rows(site, "credentials")) == (0, 0)


def test_other_key_count_is_unscored(site):
    site.enrol_user()

    assert site.send_login(SHORT_TYPIST).reasons == ["wrong_key_count", "usually_typed"]


@pytest.mark.parametrize("key_count", [0, 5, 65])
def test_unsupported_key_count_stores_no_timings(site, key_count):
    keys = [(100.0 * index, 100.0 * index + 50) for index in range(key_count)]

    assert site.send_login(keys=keys).reasons == ["wrong_key_count"]
    assert count_rows(site, "secret_timings") == 0


@pytest.mark.parametrize("fields", [{"credential_id": ""}, {"without_return": True}])
def test_submission_rejects_invalid_credential_fields(site, fields):
    with pytest.raises(ValidationError, match="credential_id"):
        site.send_login(**fields)


def test_bound_token_may_not_send_credential_id(site):
    actor = Actor("laptop", Role.AGENT, site.context.config.get_user(NAME).id)

    with pytest.raises(ForbiddenError, match="credential_id"):
        site.send_login(actor=actor)


def test_replay_is_flagged(site):
    site.enrol_user()

    assert site.send_login(keys=TYPIST.generate_attempts(1, 1)[0].tolist()).reasons == ["replay"]


def test_habitual_autofill_opens_no_case(site):
    logins = [site.send_login(problem="autofilled") for _ in range(6)]

    assert {(login.verdict, *login.reasons) for login in logins} == {("unscored", "autofilled")}
    assert list_open_causes(site) == []


def test_pasting_by_habitual_typist_opens_one_case(site):
    site.enrol_user()

    assert site.send_login(problem="pasted", session="a").reasons == ["pasted", "usually_typed"]
    assert list_open_causes(site) == ["unscored"]
    site.send_login(problem="pasted", session="b")
    assert list_open_causes(site) == ["unscored"]
    assert site.send_login(problem="pasted", session="c").reasons == ["pasted"]


def test_one_correction_opens_no_case(site):
    site.enrol_user()

    assert site.send_login(problem="mistyped").verdict == "unscored"
    assert list_open_causes(site) == []


def test_decisions_rederive_across_adaptation_and_both_passwords(context):
    site = Site(context, user=ENROLLED[0].name)
    site.enrol_user()
    for index in range(12):
        login = site.send_login(IMPOSTOR if index == 8 else TYPIST, device="desk")
        if index % 5 == 0:
            site.confirm_login(login)
        fixed = site.send_login(**build_typical_body(ENROLLED[0], index, credential_id=None))
        assert fixed.verdict == "accepted"

    assert rederive_all(context, STAFF).matched == 24
    assert_auditable(site)


def test_new_credential_starts_new_profile_and_deletes_old_timings(site):
    site.enrol_user()
    site.send_login()

    assert site.send_login(SHORT_TYPIST, credential_id="second").reasons == ["still_enrolling"]
    assert delete_replaced_timings(site.context, STAFF) == 6
    assert count_rows(site, "secret_timings") == 1
    assert rederive_all(site.context, STAFF).attested == 1
    assert site.send_login().reasons == ["still_enrolling"]
    assert_auditable(site)


def test_replaced_timings_leave_database_file_next_day(site):
    site.enrol_user()
    site.send_login(SHORT_TYPIST, credential_id="second")
    delete_replaced_timings(site.context, STAFF)
    directory, times_ms = site.context.data_directory.path, TYPIST.generate_attempts(1, 1)[0, -1]
    expire_old_records(site.context, STAFF, as_of=get_utc_now() + timedelta(days=1))

    assert find_files_containing(directory, times_ms=times_ms.tolist()) == []


def test_credential_change_within_one_batch_is_consistent(site):
    site.enrol_user()
    bodies = [site.build_body(), site.build_body(credential_id="other", application="vpn")]
    bodies += [site.build_body(), site.build_body(credential_id="second"), site.build_body()]

    logins = verify_batch(site.context, [LoginRequest(SITE, LoginSubmission(**b)) for b in bodies])

    assert [login.decision.score is not None for login in logins] == [
        True,
        False,
        True,
        False,
        False,
    ]
    assert all(login.attempt.timings is None for login in logins)
    assert_auditable(site)


def test_other_application_does_not_replace_credential(site):
    site.enrol_user()
    site.enrol_user(SHORT_TYPIST, credential_id="other", application="vpn")

    assert delete_replaced_timings(site.context, STAFF) == 0
    assert site.send_login().score is not None


def test_agent_token_replaces_credential_only_once_confirmed(site):
    site.enrol_user()
    login = site.send_login(actor=Actor("form", Role.AGENT), credential_id="second")

    assert delete_replaced_timings(site.context, STAFF) == 0
    site.confirm_login(login)
    assert delete_replaced_timings(site.context, STAFF) == 5


def test_login_of_replaced_credential_cannot_be_confirmed(site):
    login = site.send_login()
    site.send_login(credential_id="second")

    with pytest.raises(ConflictError, match="credential_id was replaced"):
        site.confirm_login(login)


def test_legal_hold_postpones_deletion(site):
    site.enrol_user()
    set_legal_hold(site.context, STAFF, NAME)
    site.send_login(credential_id="second")

    assert delete_replaced_timings(site.context, STAFF) == 0
    set_legal_hold(site.context, STAFF, NAME, held=False)
    assert delete_replaced_timings(site.context, STAFF) == 5


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE secret_timings SET timings = salt WHERE seq = 2", "were edited or added"),
        ("UPDATE secret_timings SET credential_seq = 9 WHERE seq = 2", "were edited or added"),
        ("DELETE FROM secret_timings WHERE seq = 2", "were removed"),
    ],
)
def test_verify_trail_detects_changed_secret_timings(site, statement, expected):
    site.enrol_user()
    with site.context.database.write() as cursor:
        cursor.execute(statement)

    problems = verify_trail(site.context, STAFF).problems
    assert problems == (f"The secret timings of attempt 2 {expected}.",)


@pytest.mark.parametrize("has_open_case", [False, True])
@pytest.mark.parametrize("operation", [erase_user, exempt_user])
def test_erasure_deletes_timings_and_credentials(site, operation, has_open_case):
    site.enrol_user()
    site.send_login(IMPOSTOR if has_open_case else TYPIST)
    operation(site.context, STAFF, NAME)

    tables = ("secret_timings", "credentials", "confirmations")
    assert [count_rows(site, table) for table in tables] == [0, 0, 0]
    assert verify_trail(site.context, STAFF).problems == ()


def test_expiry_deletes_timings(site):
    site.enrol_user()
    site.send_login()
    expire_old_records(site.context, STAFF, as_of=get_utc_now() + timedelta(days=182))

    assert [count_rows(site, table) for table in ("secret_timings", "confirmations")] == [0, 0]
    assert site.send_login().reasons == ["still_enrolling"]


@pytest.mark.parametrize(
    ("operation", "arguments"), [(reset_enrolment, ()), (roll_back_profile, (None,))]
)
def test_reset_empties_own_password_profile(site, operation, arguments):
    site.enrol_user()
    operation(site.context, STAFF, NAME, *arguments)

    assert site.send_login().reasons == ["still_enrolling"]
