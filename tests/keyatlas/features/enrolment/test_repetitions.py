from datetime import timedelta

import numpy as np
import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.initialisation import initialise_deployment
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service import users
from keyatlas.features.enrolment.service.invitations import reissue_link, revoke_link
from keyatlas.features.enrolment.service.repetitions import Repetition, add_repetition
from keyatlas.features.enrolment.service.roster import Stage, list_people, read_person
from keyatlas.features.privacy.service.consent import exempt_user, set_consent
from keyatlas.features.privacy.service.erasure import (
    finish_erasures,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.privacy.service.withdrawals import approve_withdrawal, finish_withdrawals
from store import attempts, profile_log
from tests.support.enrolment import Enrollee, parse_link_secret
from tests.support.logins import send_login_body
from tests.support.typing_replay import generate_steady_keys
from tests.support.typists import IMPOSTORS, build_login_body

GENUINE = IMPOSTORS[0]


@pytest.fixture
def untrained_context(empty_deployment):
    """A context with a fixed password and no model."""
    with open_application(empty_deployment.data_directory) as context:
        initialise_deployment(context, CLI_ACTOR, {"repetitions": 24, "sitting_size": 10})
        yield context


def submit_login(context, name, repetition=0):
    return send_login_body(
        context, build_login_body(GENUINE, repetition, user=name, may_teach=False)
    )


def scale_timings(body):
    keys_ms = np.array(body["keys"])
    presses_ms, holds_ms = keys_ms[:, 0] * 2.2, (keys_ms[:, 1] - keys_ms[:, 0]) * 2.2
    return body | {"keys": np.c_[presses_ms, presses_ms + holds_ms].tolist()}


@pytest.fixture
def enrollee(untrained_context):
    return Enrollee(untrained_context, "newcomer", GENUINE)


def test_read_enrolment_notice_states_retention_period(enrollee):
    assert "180 days" in " ".join(enrollee.state.notice)


def test_add_repetition_requires_consent(untrained_context):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE, agrees=False)
    with pytest.raises(ForbiddenError, match="agreed"):
        enrollee.send(enrollee.build_next_body())


def test_add_repetition_is_rejected_until_suspension_ends(untrained_context, enrollee):
    users.suspend_user(untrained_context, CLI_ACTOR, "newcomer")
    with pytest.raises(ForbiddenError, match="suspended"):
        enrollee.send(enrollee.build_next_body())
    users.suspend_user(untrained_context, CLI_ACTOR, "newcomer", suspended=False)
    assert enrollee.send(enrollee.build_next_body()).state.done == 1


@pytest.mark.parametrize("role", [Role.AGENT, Role.ADMIN])
def test_add_repetition_rejects_other_roles(untrained_context, role):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE)
    with pytest.raises(ForbiddenError, match="role"):
        add_repetition(
            untrained_context,
            Actor(enrollee.actor.id, role),
            Repetition(**enrollee.build_next_body()),
        )


def test_add_repetition_is_idempotent(enrollee):
    body = enrollee.build_next_body()
    assert [enrollee.send(body).counted for _ in range(2)] == [True, True]
    assert enrollee.state.done == 1


def test_add_repetition_does_not_count_replay(enrollee):
    enrollee.send(body := enrollee.build_next_body())
    shifted_keys = (np.array(body["keys"]) + 5000.4).tolist()
    response = enrollee.send(body | {"id": "another", "keys": shifted_keys})
    assert (response.counted, response.state.done) == (False, 1)
    assert "sent before" in response.message


def test_add_repetition_rejects_reused_id(enrollee):
    enrollee.send(body := enrollee.build_next_body())
    with pytest.raises(ConflictError, match="id was already used"):
        enrollee.send(enrollee.build_next_body(id=body["id"]))


def test_add_repetition_does_not_count_scripted_entry(untrained_context):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE)
    answer = enrollee.send(enrollee.build_next_body(keys=generate_steady_keys(11, 150, 80)))
    assert (answer.counted, answer.state.done) == (False, 0)


def test_add_repetition_rejects_wrong_key_count(enrollee):
    body = enrollee.build_next_body()
    with pytest.raises(InvalidInputError, match="has 11, but 10"):
        enrollee.send(body | {"keys": body["keys"][:10]})


def test_add_repetition_rejects_stale_password_version(untrained_context, enrollee):
    body = enrollee.build_next_body(password_version=enrollee.state.password_version)
    initialise_deployment(untrained_context, CLI_ACTOR, {}, password="0123456789")
    with pytest.raises(ConflictError, match="changed"):
        enrollee.send(body)


def test_add_repetition_starts_new_sitting_after_gap(enrollee):
    enrollee.type_until(2, typed_at=get_utc_now() - timedelta(days=1))
    assert enrollee.state.done_this_sitting == 0
    enrollee.type_until(3, typed_at=get_utc_now())
    assert enrollee.state.done_this_sitting == 1


def test_discard_sitting_retracts_only_that_sitting(untrained_context, enrollee):
    for total_count, age_days in ((3, 2), (5, 1), (6, 0)):
        enrollee.type_until(total_count, typed_at=get_utc_now() - timedelta(days=age_days))
    assert users.discard_sitting(untrained_context, CLI_ACTOR, "newcomer", 2) == 2
    sittings = read_person(untrained_context, CLI_ACTOR, "newcomer").sittings
    assert [(sitting.number, sitting.repetitions) for sitting in sittings] == [(1, 3), (3, 1)]
    assert [person.done for person in list_people(untrained_context, CLI_ACTOR)] == [4]


def test_discard_sitting_rejects_discarded_sitting(untrained_context, enrollee):
    enrollee.type_until(1)
    users.discard_sitting(untrained_context, CLI_ACTOR, "newcomer", 1)
    with pytest.raises(NotFoundError, match="no sitting 1"):
        users.discard_sitting(untrained_context, CLI_ACTOR, "newcomer", 1)


def test_top_up_after_block_accepts_outliers_up_to_its_count(untrained_context):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE)
    enrollee.type_until(22)
    users.confirm_user(untrained_context, CLI_ACTOR, "newcomer")
    answers = [enrollee.send(scale_timings(enrollee.build_next_body())) for _ in range(5)]
    assert not any(answer.counted for answer in answers)
    assert "top-up" in answers[-1].message
    assert list_people(untrained_context, CLI_ACTOR)[0].notes == ["enrolment blocked", "to confirm"]
    assert (
        preview_erasure(untrained_context, CLI_ACTOR, "newcomer").record_counts.enrolment_attempts
        == 22
    )

    enrollee.replace_link()
    users.allow_top_up(untrained_context, CLI_ACTOR, "newcomer", 25 - enrollee.state.done)
    while enrollee.state.done < 25:
        assert enrollee.send(scale_timings(enrollee.build_next_body())).counted
    assert (enrollee.state.done, enrollee.state.target) == (25, 25)
    with pytest.raises(ConflictError, match="complete"):
        enrollee.send(enrollee.build_next_body())


def test_reissue_link_invalidates_old_link_and_keeps_progress(untrained_context, enrollee):
    enrollee.type_until(2)
    invitation = reissue_link(untrained_context, CLI_ACTOR, "NEWCOMER")
    assert enrollee.actor is None
    enrollee.secret = parse_link_secret(invitation.path)
    assert enrollee.state.done == list_people(untrained_context, CLI_ACTOR)[0].done == 2


def test_reset_enrolment_invalidates_link_and_empties_profile(untrained_context, enrollee):
    enrollee.type_until(2)
    assert list_people(untrained_context, CLI_ACTOR)[0].done == 2
    invitation = users.reset_enrolment(untrained_context, CLI_ACTOR, "newcomer")
    assert enrollee.actor is None
    enrollee.secret = parse_link_secret(invitation.path)
    assert enrollee.state.done == list_people(untrained_context, CLI_ACTOR)[0].done == 0
    assert verify_trail(untrained_context, CLI_ACTOR).problems == ()


def test_revoke_link_invalidates_link(untrained_context, enrollee):
    revoke_link(untrained_context, CLI_ACTOR, "newcomer")
    assert enrollee.actor is None


def test_withdrawal_erases_timings_and_keeps_exemption(untrained_context):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE, ("CORP\\New",))
    enrollee.type_until(3, device="a-device-of-their-own")
    first_id = enrollee.actor.id

    state = enrollee.run(set_consent, given=False)
    approve_withdrawal(untrained_context, CLI_ACTOR, "newcomer")
    assert finish_erasures(untrained_context, CLI_ACTOR) == [first_id]
    assert (state.consent, state.done) == ("declined", 0)
    login = submit_login(untrained_context, "corp\\new")
    assert (login.user, login.reasons, login.keys) == ("newcomer", ["exempt"], None)
    [record] = search_trail(untrained_context, CLI_ACTOR, about="newcomer", kinds=("consent",))
    assert record.details == {"action": "withdrawal approved"}
    assert verify_trail(untrained_context, CLI_ACTOR).intact

    enrollee.replace_link()
    enrollee.run(set_consent, given=True)
    assert enrollee.send(enrollee.build_next_body()).state.done == 1
    untrained_context.database.close()
    files = [path for path in untrained_context.data_directory.path.rglob("*") if path.is_file()]
    assert not any(b"a-device-of-their-own" in path.read_bytes() for path in files)


def test_legal_hold_defers_erasure_but_not_exemption(untrained_context):
    enrollee = Enrollee(untrained_context, "newcomer", GENUINE)
    enrollee.type_until(2)
    set_legal_hold(untrained_context, CLI_ACTOR, "newcomer")
    exempt_user(untrained_context, CLI_ACTOR, "newcomer")
    finish_withdrawals(untrained_context, CLI_ACTOR)
    assert (enrollee.state.consent, enrollee.state.done) == ("declined", 0)
    assert (
        preview_erasure(untrained_context, CLI_ACTOR, "newcomer").record_counts.enrolment_attempts
        == 2
    )
    assert submit_login(untrained_context, "newcomer").keys is None

    set_legal_hold(untrained_context, CLI_ACTOR, "newcomer", held=False)
    finish_withdrawals(untrained_context, CLI_ACTOR)
    assert (enrollee.state.consent, enrollee.state.done) == ("declined", 0)
    assert (
        preview_erasure(untrained_context, CLI_ACTOR, "newcomer").record_counts.enrolment_attempts
        == 0
    )


def test_add_repetition_updates_profile_without_retraining(context):
    change_settings(context, CLI_ACTOR, {"repetitions": 30})
    enrollee = Enrollee(context, "newcomer", GENUINE)
    tables = context.config.tables
    enrollee.type_until(4)
    assert not enrollee.state.protected
    assert submit_login(context, "newcomer").reasons == ["still_enrolling"]
    enrollee.type_until(5)
    assert enrollee.state.protected
    assert submit_login(context, "newcomer", 1).score is not None
    assert context.config.tables is tables, "An entry must not reload the configuration tables"
    assert read_person(context, CLI_ACTOR, "newcomer").stage == Stage.PROTECTED

    enrollee.type_until(6)
    later = submit_login(context, "newcomer", 2)
    with context.database.read() as cursor:
        newest_entry = profile_log.list_user_entries(cursor, enrollee.actor.id)[-1]
        assert (
            attempts.find_login_by_seq(cursor, later.seq).decision.profile_position
            == newest_entry.seq
        )
    assert verify_trail(context, CLI_ACTOR).intact
