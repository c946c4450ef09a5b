"""Scoring by the pretrained comparator: with no trained model, and for users outside one."""

import csv
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pytest

from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.evidence.schemas import EvidenceQuery
from keyatlas.features.audit.service import evidence
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.feeds.positions import START, Topic
from keyatlas.features.feeds.stream import read_event_batch
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.service.rederivation import rederive_all
from keyatlas.features.visualisation.map.login_positions import project_logins
from keyatlas.features.visualisation.service.explanation import explain_login
from model import bundle
from model.comparator.weights import CURRENT_WEIGHTS_VERSION
from store import attempts
from tests.support.logins import send_login_body
from tests.support.records import patch_training_in_process
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    REPETITIONS,
    build_typical_body,
    write_attempts,
)

USER, IMPOSTOR, NEWCOMER = ENROLLED[0], IMPOSTORS[0], IMPOSTORS[1]


def import_attempts(deployment, typist, count):
    path = deployment.path.parent / "enrolment.csv"
    deployment.run("import", write_attempts(path, [typist], REPETITIONS - count, count))


@contextmanager
def open_enrolled(deployment, count, typist=USER):
    import_attempts(deployment, typist, count)
    with open_application(deployment.data_directory) as context:
        yield context


def send_stored_login(context, typist, repetition=0, **fields):
    send_login_body(context, build_typical_body(typist, repetition, **fields))
    with context.database.read() as cursor:
        return attempts.list_latest_logins(cursor, 1)[0]


def test_login_is_unscored_after_four_attempts(empty_deployment):
    with open_enrolled(empty_deployment, 4) as context:
        assert send_stored_login(context, USER).decision.reasons == ["still_enrolling"]


def test_login_is_scored_after_five_attempts(empty_deployment):
    with open_enrolled(empty_deployment, 5) as context:
        genuine = send_stored_login(context, USER).decision
        impostor = send_stored_login(context, IMPOSTOR, user=USER.name).decision

    assert (genuine.verdict, impostor.verdict) == ("accepted", "flagged")
    assert (genuine.model_id, genuine.x, genuine.y) == (None, None, None)
    assert genuine.comparator_version == CURRENT_WEIGHTS_VERSION


def test_trained_model_leaves_short_enrolment_to_comparator(trained_deployment):
    with open_enrolled(trained_deployment, 8, NEWCOMER) as context:
        newcomer = send_stored_login(context, NEWCOMER).decision
        trained = send_stored_login(context, USER).decision

        assert rederive_all(context, CLI_ACTOR).matched == 2
    assert (newcomer.verdict, newcomer.x is None) == ("accepted", False)
    assert (newcomer.comparator_version, trained.comparator_version) == (1, None)


def test_decisions_rederive_after_adaptation_and_training(empty_deployment, monkeypatch):
    patch_training_in_process(monkeypatch)
    with open_enrolled(empty_deployment, 47) as context:
        logins = [send_stored_login(context, USER, index) for index in range(12)]
        change_settings(context, CLI_ACTOR, {"training_effort": 0.02})
        retrain_model(context, CLI_ACTOR)
        send_stored_login(context, USER, 12)

        assert len({login.decision.profile_position for login in logins}) > 8
        assert rederive_all(context, CLI_ACTOR).matched == 13
        assert all(each.position for each in project_logins(context, logins))


def test_decisions_rederive_after_shipped_weights_change(empty_deployment, monkeypatch):
    with open_enrolled(empty_deployment, 5) as context:
        send_stored_login(context, USER)
    monkeypatch.setattr(bundle.PretrainedModel.__init__, "__defaults__", (99,))
    assert bundle.PretrainedModel(11).weights_version == 99

    with open_application(empty_deployment.data_directory) as context:
        assert rederive_all(context, CLI_ACTOR).matched == 1


def test_explain_login_needs_no_trained_model(empty_deployment):
    with open_enrolled(empty_deployment, 5) as context:
        login = send_stored_login(context, IMPOSTOR, user=USER.name)
        explanation = explain_login(context, CLI_ACTOR, login.attempt.seq)

    assert (explanation.headline, explanation.image) == ("Flagged", None)
    assert explanation.timings
    assert explanation.flag_above == pytest.approx(83, abs=1)


def test_evidence_names_pretrained_comparator(empty_deployment, monkeypatch):
    monkeypatch.setattr(
        evidence,
        "run_in_subprocess",
        lambda job, *args, progress, **_: job(*args, progress=progress),
    )
    query = EvidenceQuery(get_utc_now() - timedelta(days=1), get_utc_now() + timedelta(days=1))
    with open_enrolled(empty_deployment, 5) as context:
        send_stored_login(context, IMPOSTOR, user=USER.name)
        export = evidence.export_evidence(context, CLI_ACTOR, query, "https://keyatlas.example.org")

    assert any(b"Pretrained comparator 1<" in content for content in export.files.values())


def test_feed_publishes_login_without_trained_model(empty_deployment):
    with open_enrolled(empty_deployment, 5) as context:
        send_stored_login(context, IMPOSTOR, user=USER.name)

        assert len(read_event_batch(context, START, [Topic.LOGINS], 10).events) == 1


def test_batched_login_is_recognised(empty_deployment):
    keys = (np.ceil(np.array(build_typical_body(USER)["keys"]) / 50) * 50).tolist()
    with open_enrolled(empty_deployment, 20) as context:
        decision = send_stored_login(context, USER, keys=keys).decision

        assert rederive_all(context, CLI_ACTOR).matched == 1
    assert (decision.verdict, decision.reasons) == ("accepted", ["batched_events"])


def test_score_command_needs_no_trained_model(empty_deployment, tmp_path):
    import_attempts(empty_deployment, USER, 5)
    probes = write_attempts(tmp_path / "in.csv", [USER, IMPOSTOR], REPETITIONS, 9, [USER.name] * 2)

    empty_deployment.run("score", probes, "--out", tmp_path / "out.csv")

    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    genuine, impostor = np.array([float(row["score"]) for row in rows]).reshape(2, -1)
    assert np.median(genuine) < 50 < np.median(impostor)
    assert {(row["x"], row["y"]) for row in rows} == {("", "")}
