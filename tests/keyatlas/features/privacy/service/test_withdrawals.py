import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.clock_monitor import ClockMonitor
from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.alerts import list_link_alerts
from keyatlas.features.feeds.service.feeds import read_events
from keyatlas.features.privacy.service.consent import exempt_user, set_consent
from keyatlas.features.privacy.service.erasure import (
    erase_user,
    finish_erasures,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.privacy.service.receipts import list_erasure_receipts
from keyatlas.features.privacy.service.withdrawals import (
    approve_withdrawal,
    finish_withdrawals,
    list_withdrawals,
    release_cases,
)
from keyatlas.features.review.service.cases import read_queue, read_session
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.verification.service.rederivation import attest_decisions
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import find_files_containing, set_clock_offset
from tests.support.typing_replay import generate_steady_keys
from tests.support.typists import IMPOSTORS, build_login_body

NAME = "newcomer"
REPETITION_COUNT = 22


def enrol_user(context):
    person = Enrollee(context, NAME, IMPOSTORS[0])
    person.type_until(REPETITION_COUNT, device="enrolment-device")
    return person


@pytest.fixture
def person(context):
    return enrol_user(context)


@pytest.fixture
def case_seqs(context, person):
    """An open and an impostor case. The user also has a dismissed one."""
    seqs = []
    for index, device in enumerate(("open-device", "impostor-device", "dismissed-device")):
        keys = generate_steady_keys(11, 150 + 40 * index, 80)
        body = build_login_body(IMPOSTORS[1], index, user=NAME, session=device, device=device)
        seqs.append(send_login_body(context, body | {"keys": keys}).seq)
    review_sessions(context, CLI_ACTOR, seqs[1:2], "impostor", note="confirmed by phone")
    review_sessions(context, CLI_ACTOR, seqs[2:], "dismissed", note="dismissal-note")
    return seqs[:2]


def count_attempts(context):
    holdings = preview_erasure(context, CLI_ACTOR, NAME).record_counts
    return holdings.enrolment_attempts, holdings.login_attempts


def send_login(context, **labels):
    return send_login_body(context, build_login_body(IMPOSTORS[0], 100, user=NAME, **labels))


def test_withdrawal_stops_collection_and_erases_nothing(context, person, case_seqs):
    state = person.run(set_consent, given=False)
    finish_withdrawals(context, CLI_ACTOR)

    assert (state.consent, state.withdrawal_pending) == ("declined", True)
    assert count_attempts(context) == (REPETITION_COUNT, 3)
    login = send_login(context, device="desk")
    assert (login.reasons, login.keys, login.device) == (["withdrawal_pending"], None, None)
    with pytest.raises(ForbiddenError, match="agreed"):
        person.send(person.build_next_body())


def test_withdrawal_alert_survives_restart(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        person = enrol_user(context)
        person.run(set_consent, given=False)
        person.run(set_consent, given=False)
    with open_application(trained_deployment.data_directory) as context:
        assert list_link_alerts(context, CLI_ACTOR).pending_withdrawals == [NAME]
        [alert] = search_trail(context, CLI_ACTOR, about=NAME, kinds=("alert",))
        assert alert.details == {"action": "withdrawal requested"}


def test_withdrawal_alert_reaches_feeds(context, person):
    person.run(set_consent, given=False)
    page = read_events(context, CLI_ACTOR, "start", ["alerts"])
    [event] = page.items
    assert event["is_alert"]
    assert "withdraw" in event["finding_info"]["title"].lower()


def test_approval_erases_and_exempts(context, person):
    person.run(set_consent, given=False)
    approve_withdrawal(context, CLI_ACTOR, NAME)

    assert count_attempts(context) == (0, 0)
    assert send_login(context).reasons == ["exempt"]
    assert list_withdrawals(context, CLI_ACTOR) == []
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_approval_requires_pending_withdrawal(context, person):
    with pytest.raises(ConflictError, match="no pending withdrawal"):
        approve_withdrawal(context, CLI_ACTOR, NAME)


@pytest.mark.parametrize(
    ("days", "clock_jumped", "expected_count"),
    [(6.9, False, REPETITION_COUNT), (7.1, False, 0), (200, True, REPETITION_COUNT)],
)
def test_unapproved_withdrawal_erases_after_delay_and_stays_pending(
    context, person, monkeypatch, days, clock_jumped, expected_count
):
    person.run(set_consent, given=False)
    set_clock_offset(monkeypatch, days=days)
    if not clock_jumped:
        monkeypatch.setattr(ClockMonitor, "get_trusted_time", lambda self: get_utc_now())
    finish_withdrawals(context, CLI_ACTOR)

    assert count_attempts(context) == (expected_count, 0)
    assert send_login(context).reasons == ["withdrawal_pending"]


@pytest.mark.parametrize("erase", [approve_withdrawal, exempt_user])
def test_erasure_retains_open_and_impostor_cases(context, person, case_seqs, erase):
    person.run(set_consent, given=False)
    erase(context, CLI_ACTOR, NAME)
    finish_erasures(context, CLI_ACTOR)
    finish_withdrawals(context, CLI_ACTOR)

    assert count_attempts(context) == (0, 2)
    assert list_withdrawals(context, CLI_ACTOR)[0].retained_cases == case_seqs
    cases = [read_session(context, CLI_ACTOR, seq).case for seq in case_seqs]
    assert [(case.user, case.state) for case in cases] == [(NAME, "open"), (NAME, "impostor")]
    assert verify_trail(context, CLI_ACTOR).problems == ()
    assert list_erasure_receipts(context, CLI_ACTOR)[0].login_attempts == 1
    attest_decisions(context, CLI_ACTOR)
    assert search_trail(context, CLI_ACTOR, kinds=("attestation",))[0].details["differing"] == []
    context.database.close()
    erased_texts = ("enrolment-device", "dismissed-device", "dismissal-note")
    assert find_files_containing(context.data_directory.path, *erased_texts) == []
    assert find_files_containing(context.data_directory.path, "confirmed by phone") != []


@pytest.mark.parametrize("erase", [release_cases, erase_user])
def test_second_erasure_removes_retained_cases(context, person, case_seqs, erase):
    exempt_user(context, CLI_ACTOR, NAME)
    finish_erasures(context, CLI_ACTOR)
    erase(context, CLI_ACTOR, NAME)
    finish_erasures(context, CLI_ACTOR)

    assert read_queue(context, CLI_ACTOR, ["open", "impostor"]).items == []
    assert verify_trail(context, CLI_ACTOR).problems == ()
    assert [bool(each.finished_at) for each in list_erasure_receipts(context, CLI_ACTOR)] == [True]
    context.database.close()
    assert (
        find_files_containing(context.data_directory.path, "impostor-device", "confirmed by phone")
        == []
    )


def test_release_cases_refuses_under_legal_hold(context, person, case_seqs):
    exempt_user(context, CLI_ACTOR, NAME)
    set_legal_hold(context, CLI_ACTOR, NAME)
    with pytest.raises(ConflictError, match="legal hold"):
        release_cases(context, CLI_ACTOR, NAME)


@pytest.mark.parametrize("approved", [False, True])
def test_consent_after_withdrawal_requires_new_link(context, person, approved):
    assert person.run(set_consent, given=False).needs_new_link
    if approved:
        approve_withdrawal(context, CLI_ACTOR, NAME)
    with pytest.raises(ForbiddenError, match="new link"):
        person.run(set_consent, given=True)

    person.replace_link()
    state = person.run(set_consent, given=True)
    assert (state.consent, state.done) == ("given", 0 if approved else REPETITION_COUNT)


def test_consent_refused_while_cases_are_retained(context, person, case_seqs):
    exempt_user(context, CLI_ACTOR, NAME)
    person.replace_link()
    with pytest.raises(ConflictError, match="complete your withdrawal"):
        person.run(set_consent, given=True)


def test_consent_refuses_outdated_notice(context):
    person = Enrollee(context, NAME, IMPOSTORS[0], agrees=False)
    outdated_version = person.state.notice_version
    change_settings(context, CLI_ACTOR, {"retention_days": 900})
    with pytest.raises(ConflictError, match="notice has changed"):
        person.run(set_consent, given=True, notice_version=outdated_version)


@pytest.mark.parametrize(
    ("cancelled", "expected_consent"), [(False, "withdrawal_pending"), (True, "given")]
)
@pytest.mark.duckdb_only
def test_open_reapplies_withdrawal_steps_to_older_database(
    trained_deployment, cancelled, expected_consent
):
    with open_application(trained_deployment.data_directory) as context:
        person = enrol_user(context)
        if cancelled:
            person.run(set_consent, given=False)
    older_database = trained_deployment.data_directory.database.read_bytes()
    with open_application(trained_deployment.data_directory) as person.context:
        if cancelled:
            person.replace_link()
        person.run(set_consent, given=cancelled)
    trained_deployment.data_directory.database.write_bytes(older_database)

    with open_application(trained_deployment.data_directory) as context:
        assert context.config.get_user(NAME).consent == expected_consent
        assert verify_trail(context, CLI_ACTOR).problems == ()
