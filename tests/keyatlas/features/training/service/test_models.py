"""Automatic retraining, the regression gate, and rollback."""

import threading
from dataclasses import replace

import pytest

from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.training import jobs
from keyatlas.features.training.auto_retraining import is_retraining_due, retrain_if_due
from keyatlas.features.training.service.models import (
    get_retraining_status,
    list_models,
    roll_back_model,
    start_retraining,
)
from keyatlas.server.scheduler import Scheduler
from model.training import train
from tests.support.deployment import wait_until
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import patch_training_in_process, set_clock_offset
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body

pytestmark = pytest.mark.slow


def list_states(context):
    return [model.state for model in reversed(list_models(context, CLI_ACTOR))]


def train_accept_all_model(*args, **kwargs):
    """Train a faulty model: its input scaling makes every attempt look the same."""
    model = train(*args, **kwargs)
    return replace(model, scaling=replace(model.scaling, std=model.scaling.std * 1e6))


@pytest.fixture
def due_context(context, monkeypatch):
    """A context where retraining is due: a user enrolled, and the debounce period has passed."""
    patch_training_in_process(monkeypatch)
    change_settings(context, CLI_ACTOR, {"retrain_automatically": True})
    Enrollee(context, "newcomer", IMPOSTORS[0]).type_until(20)
    assert not is_retraining_due(context)
    set_clock_offset(monkeypatch, minutes=3)
    return context


def test_scheduler_retrains_when_due(due_context):
    Scheduler(due_context).start()
    wait_until(lambda: len(list_states(due_context)) == 2)

    assert list_states(due_context) == ["former", "current"]
    newest = list_models(due_context, CLI_ACTOR)[0]
    assert newest.people == len(ENROLLED) + 1
    assert "not clearly worse" in newest.note


def test_roll_back_model_restores_scores(due_context):
    probe = build_login_body(ENROLLED[0], may_teach=False)
    original_score = send_login_body(due_context, probe).score
    retrain_if_due(due_context)
    assert send_login_body(due_context, {**probe, "id": "new"}).score != original_score

    assert roll_back_model(due_context, CLI_ACTOR).number == 1

    restored_score = send_login_body(due_context, {**probe, "id": "old"}).score
    assert restored_score == pytest.approx(original_score, abs=0.01)
    assert not is_retraining_due(due_context)
    assert verify_trail(due_context, CLI_ACTOR).problems == ()


def test_retrain_if_due_refuses_worse_model(due_context, monkeypatch):
    monkeypatch.setattr(jobs, "train", train_accept_all_model)
    retrain_if_due(due_context)
    assert list_states(due_context) == ["current", "refused"]
    assert "would rise" in list_models(due_context, CLI_ACTOR)[0].note
    assert len(list(due_context.data_directory.models.iterdir())) == 1
    assert not is_retraining_due(due_context)
    with pytest.raises(NotFoundError, match="no such model"):
        roll_back_model(due_context, CLI_ACTOR, 2)


@pytest.fixture
def fail_training(context, monkeypatch):
    """Starts a training that blocks halfway. Calling the fixture makes it fail."""
    should_fail = threading.Event()

    def block_then_fail(*_, progress, **__):
        progress("Training", 0.5)
        should_fail.wait()
        raise ConflictError("The disk is full.")

    target = "keyatlas.features.training.service.models.run_in_subprocess"
    monkeypatch.setattr(target, block_then_fail)
    start_retraining(context, CLI_ACTOR)
    try:
        wait_until(lambda: get_retraining_status(context, CLI_ACTOR).done == 0.5)
        yield should_fail.set
    finally:
        should_fail.set()


def test_logins_are_scored_during_training(context, fail_training):
    assert send_login_body(context, build_login_body(ENROLLED[0])).score is not None


def test_roll_back_model_conflicts_with_training(context, fail_training, monkeypatch):
    monkeypatch.setattr("keyatlas.core.context.TRAINING_LOCK_TIMEOUT_S", 0)
    with pytest.raises(ConflictError, match="train"):
        roll_back_model(context, CLI_ACTOR)


def test_get_retraining_status_reports_failure(context, fail_training):
    fail_training()

    failure = wait_until(lambda: get_retraining_status(context, CLI_ACTOR).failure)
    assert failure == "The disk is full."
    assert list_states(context) == ["current"]
