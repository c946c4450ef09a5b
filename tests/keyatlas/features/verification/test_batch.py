import csv

import numpy as np
import pytest

from capture.files.reader import read_attempts
from capture.simulation import simulate_typists
from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings, set_password
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.roster import read_person
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.batch import LoginRequest, verify_batch
from keyatlas.features.verification.decision_replayer import DecisionReplayer
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.service.rederivation import rederive_all
from keyatlas.features.verification.state_cache import UserStateCache
from keyatlas.features.verification.user_state import UserScoringState
from model.decision import BURST_ATTEMPT_COUNT
from store import attempts
from store.audit import verification
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import patch_training_in_process
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    REPETITIONS,
    build_login_body,
    build_typical_body,
    write_attempts,
)

GENUINE = ENROLLED[0]


def verify_bodies(context, bodies):
    requests = [LoginRequest(CLI_ACTOR, LoginSubmission(**body)) for body in bodies]
    return [login.decision for login in verify_batch(context, requests)]


def add_jitter(body, seed):
    jitter_ms = np.random.default_rng(seed).uniform(-2, 2, np.shape(body["keys"]))
    return {**body, "id": f"copy-{seed}", "keys": (body["keys"] + jitter_ms + 1e6).tolist()}


def test_verify_batch_flags_replay_before_and_after_restart(trained_deployment):
    body = build_typical_body(GENUINE)
    with open_application(trained_deployment.data_directory) as context:
        original, before = (
            send_login_body(context, body),
            send_login_body(context, add_jitter(body, 1)),
        )
    with open_application(trained_deployment.data_directory) as context:
        after = send_login_body(context, add_jitter(body, 2))
        assert rederive_all(context, CLI_ACTOR).matched == 3
    assert original.verdict == "accepted"
    for copy in (before, after):
        assert (copy.verdict, copy.reasons, copy.replay_of) == ("flagged", ["replay"], original.seq)


def test_verify_batch_flags_replay_of_enrolment_attempt(context):
    assert send_login_body(context, build_login_body(GENUINE, -1)).reasons == ["replay"]


def test_verify_batch_flags_constant_intervals_as_scripted(context):
    login = send_login_body(
        context, build_login_body(GENUINE, keys=[[150 * k, 150 * k + 80] for k in range(11)])
    )
    assert (login.verdict, login.reasons) == ("flagged", ["scripted"])


def test_verify_batch_marks_burst_and_still_scores(context):
    decisions = verify_bodies(context, [build_login_body(GENUINE, n) for n in range(20)])
    assert ["burst" in each.reasons for each in decisions] == [
        number >= BURST_ATTEMPT_COUNT for number in range(1, 21)
    ]
    assert all(each.score is not None for each in decisions)


def test_verify_batch_scores_without_return_but_does_not_adapt(context):
    bodies = [build_typical_body(each, user=GENUINE.name) for each in (GENUINE, IMPOSTORS[0])]
    genuine, impostor = verify_bodies(
        context, [{**body, "keys": body["keys"][:-1], "without_return": True} for body in bodies]
    )
    assert (genuine.verdict, impostor.verdict) == ("accepted", "flagged")
    assert "without_return" in genuine.reasons
    assert impostor.profile_position == genuine.profile_position


def count_learned_logins(context):
    return read_person(context, CLI_ACTOR, GENUINE.name).learned_logins


@pytest.mark.parametrize(
    ("accepted_typist", "expected_learned_count"), [(IMPOSTORS[0], 0), (GENUINE, 1)]
)
def test_verify_batch_adapts_unless_probe_resembles_failure(
    context, monkeypatch, accepted_typist, expected_learned_count
):
    """Scores are stubbed so that only the attempt without Return fails."""
    monkeypatch.setattr(
        UserScoringState, "score", lambda *_, without_return: 80 if without_return else 10
    )
    failure = build_typical_body(IMPOSTORS[0], user=GENUINE.name, without_return=True)
    send_login_body(context, {**failure, "keys": failure["keys"][:-1]})

    assert (
        send_login_body(context, build_typical_body(accepted_typist, 1, user=GENUINE.name)).verdict
        == "accepted"
    )
    assert count_learned_logins(context) == expected_learned_count


def test_verify_batch_compares_with_failures_since_last_adaptation(context, monkeypatch):
    risks = iter([80, 10, 80, 10])
    monkeypatch.setattr(UserScoringState, "score", lambda *_, without_return: next(risks))
    send_login_body(context, build_typical_body(ENROLLED[1], user=GENUINE.name))
    send_login_body(context, build_typical_body(GENUINE))
    assert count_learned_logins(context) == 1

    send_login_body(context, build_typical_body(IMPOSTORS[0], user=GENUINE.name))
    assert (
        send_login_body(context, build_typical_body(IMPOSTORS[0], 1, user=GENUINE.name)).verdict
        == "accepted"
    )
    assert count_learned_logins(context) == 1


@pytest.mark.slow
def test_verify_batch_adapts_despite_failure_at_earlier_password(context, monkeypatch, tmp_path):
    patch_training_in_process(monkeypatch)
    assert (
        send_login_body(context, build_typical_body(IMPOSTORS[0], user=GENUINE.name)).verdict
        == "flagged"
    )
    set_password(context, CLI_ACTOR, "abcdefg", start_again=True)
    typists = simulate_typists(2, key_count=8)
    file = write_attempts(tmp_path / "again.csv", typists, names=[GENUINE.name, "other"])
    import_attempts(context, CLI_ACTOR, read_attempts([file]))
    retrain_model(context, CLI_ACTOR)

    verify_bodies(context, [build_typical_body(typists[0], n, user=GENUINE.name) for n in range(5)])
    assert count_learned_logins(context) > 0


@pytest.mark.slow
def test_verify_batch_agrees_with_single_logins_and_score_command(
    copy_trained_deployment, tmp_path, monkeypatch
):
    """`score` judges rows alone, as the server does once earlier failures are forgotten."""
    monkeypatch.setattr("model.decision.FAILURE_WINDOW_S", 0)
    bodies = [build_login_body(each, n) for each in ENROLLED[:2] for n in range(25)]
    batch_deployment, serial_deployment, file_deployment = (
        copy_trained_deployment() for _ in range(3)
    )
    with open_application(batch_deployment.data_directory) as context:
        batched = verify_bodies(context, bodies)
    with open_application(serial_deployment.data_directory) as context:
        single = [send_login_body(context, body) for body in bodies]
        with context.database.read() as cursor:
            assert verification.verify_chain(cursor).intact
    rows = write_attempts(tmp_path / "rows.csv", ENROLLED[:2], REPETITIONS, 25)
    file_deployment.run("score", rows, "--adapt", "--out", tmp_path / "out.csv")
    scored = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))

    assert len({each.profile_position for each in batched}) > 10
    for name in ("score", "x", "y"):
        expected = pytest.approx([getattr(each, name) for each in batched], abs=0.01)
        assert [getattr(each, name) for each in single] == expected
        assert [float(row[name]) for row in scored] == expected


def test_preloaded_state_applies_later_logins(context):
    user_id = context.config.get_user(GENUINE.name).id
    version = context.config.model
    current, preloaded_cache = (
        context.get_state_cache(),
        UserStateCache(context.data_directory, context.config.password, version),
    )
    context.preload_user_states(preloaded_cache, [user_id])
    verify_bodies(context, [build_login_body(GENUINE, n) for n in range(8)])
    with context.database.read() as cursor:
        preloaded_cache.refresh_preloaded(cursor)
    verify_bodies(context, [build_login_body(GENUINE, n) for n in range(8, 15)])
    with context.database.read() as cursor:
        live, preloaded_state = (
            each.get_state(cursor, user_id) for each in (current, preloaded_cache)
        )
    probe = live.encode(GENUINE.generate_attempts(REPETITIONS + 99, 1)[0])
    assert live.profile.learned_count > 0
    assert (preloaded_state.position, preloaded_state.recent) == (live.position, live.recent)
    assert preloaded_state.score(probe, without_return=False) == pytest.approx(
        live.score(probe, without_return=False), abs=0.01
    )


def test_verify_batch_does_not_adapt_when_may_teach_is_false(context):
    verify_bodies(context, [build_typical_body(GENUINE, n, may_teach=False) for n in range(3)])
    assert count_learned_logins(context) == 0


def test_verify_batch_does_not_adapt_when_setting_is_off(context):
    change_settings(context, CLI_ACTOR, {"adapt_profiles": False})
    verify_bodies(context, [build_typical_body(GENUINE, n) for n in range(3)])
    assert count_learned_logins(context) == 0


def test_verify_batch_leaves_login_unscored_without_model(empty_deployment):
    with open_application(empty_deployment.data_directory) as context:
        assert send_login_body(context, build_login_body(GENUINE)).verdict == "unscored"


def test_verify_batch_digest_hides_unknown_name_and_stays_idempotent(context):
    body = {"id": "1", "user": "hunter2", "session": "hunter2/1", "problem": "pasted"}
    [first] = verify_batch(context, [LoginRequest(CLI_ACTOR, LoginSubmission(**body))])
    wrong_guess = LoginSubmission(**body | {"user": "other", "session": "other/1"})
    assert first.attempt.request_digest == wrong_guess.nameless_digest
    Enrollee(context, "hunter2", IMPOSTORS[0])
    assert verify_bodies(context, [body]) == [first.decision]


def test_verify_batch_flags_copy_at_other_speed_with_jitter(context):
    body = build_typical_body(GENUINE)
    keys_ms = np.array(body["keys"]) / 0.97 + np.random.default_rng(0).uniform(-5, 5, (11, 2))
    original, copy = verify_bodies(
        context, [body, {**body, "id": "copy", "keys": keys_ms.tolist()}]
    )
    assert (copy.verdict, copy.replay_of) == ("flagged", original.seq)


def test_verify_batch_does_not_adapt_to_near_copy(context):
    body = build_typical_body(GENUINE)
    keys_ms = np.array(body["keys"]) + np.resize([6, 6, -6, -6], (11, 2))
    original, copy = verify_bodies(
        context, [body, {**body, "id": "copy", "keys": keys_ms.tolist()}]
    )
    assert (original.verdict, copy.verdict) == ("accepted", "accepted")
    assert count_learned_logins(context) == 1


def test_verify_batch_flags_copy_of_attempt_without_return_after_restart(trained_deployment):
    body = build_typical_body(GENUINE)
    with open_application(trained_deployment.data_directory) as context:
        original = send_login_body(
            context, {**body, "keys": body["keys"][:-1], "without_return": True}
        )
    with open_application(trained_deployment.data_directory) as context:
        assert send_login_body(context, add_jitter(body, 1)).replay_of == original.seq


def test_verify_batch_keeps_device_histories_across_restart(trained_deployment):
    guesses = [
        build_typical_body(IMPOSTORS[0], n, user=GENUINE.name, device=str(n)) for n in range(12)
    ]
    with open_application(trained_deployment.data_directory) as context:
        verify_bodies(context, [build_typical_body(GENUINE, device="laptop"), *guesses])
    with open_application(trained_deployment.data_directory) as context:
        trusted, untrusted = verify_bodies(
            context,
            [build_typical_body(GENUINE, 1, device="laptop"), build_typical_body(GENUINE, 2)],
        )
    assert (trusted.verdict, trusted.rules_version) == ("accepted", 2)
    assert (untrusted.verdict, untrusted.reasons[0]) == ("uncertain", "recent_failures")


def test_replayer_matches_each_decision_of_mixed_devices(context):
    rng = np.random.default_rng(0)
    bodies = [
        build_login_body(
            [GENUINE, IMPOSTORS[0]][rng.integers(2)],
            repetition,
            user=GENUINE.name,
            device=[None, "laptop", "desktop"][rng.integers(3)],
            session=[None, "one"][rng.integers(2)],
        )
        for repetition in range(60)
    ]
    decisions = verify_bodies(context, bodies)
    assert {decision.from_trusted_device for decision in decisions} == {True, False}
    with context.database.read() as cursor:
        replayer = DecisionReplayer(context.data_directory, cursor)
        logins = attempts.join_attempts(cursor, decisions)
        assert {replayer.replay_login(login).outcome for login in logins} == {"matches"}
    assert rederive_all(context, CLI_ACTOR).matched == 60
