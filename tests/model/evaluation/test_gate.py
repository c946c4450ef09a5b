import numpy as np
import pytest

from model.evaluation.gate import check_candidate
from model.training import TrainingSettings, train
from tests.model.evaluation.data import simulate_enrolment

pytestmark = pytest.mark.slow


class FaultyModel:
    """A model that corrupts the key times before it encodes them."""

    def __init__(self, model, corrupt):
        self._model, self._corrupt = model, corrupt

    def __getattr__(self, name):
        return getattr(self._model, name)

    def encode(self, keys_ms):
        return self._model.encode(self._corrupt(keys_ms))


def make_constant(keys_ms):
    return np.broadcast_to(simulate_enrolment([1]).keys_ms, keys_ms.shape)


def add_noise(keys_ms):
    return keys_ms * np.random.default_rng(0).lognormal(0, 0.8, (len(keys_ms), 1, 1))


def make_nan(keys_ms):
    return keys_ms * np.nan


@pytest.fixture(scope="module", params=["logins", "no logins", "one person"])
def gate_arguments(request, fold):
    enrolment = fold.split.get_enrolment()
    logins = fold.split.data.take(
        np.concatenate([fold.split.test_rows[u] for u in fold.split.users])
    )
    if request.param == "one person":
        enrolment = enrolment.take(enrolment.person == enrolment.person[0])
    if request.param == "no logins":
        logins = logins.take(slice(0))
    return enrolment, logins, fold.thresholds


@pytest.fixture(scope="module")
def equivalent_model(fold):
    return train(fold.split.get_enrolment(), TrainingSettings(seed=1, effort=0.05))


def test_check_candidate_passes_equivalent_model(fold, equivalent_model, gate_arguments):
    for current, candidate in ((fold.model, equivalent_model), (equivalent_model, fold.model)):
        result = check_candidate(current, candidate, *gate_arguments)
        assert result.passed, result.summary
        assert result.login_user_count == (
            result.user_count if len(gate_arguments[1].person) else 0
        )


@pytest.mark.parametrize("corrupt", [make_constant, add_noise, make_nan])
def test_check_candidate_rejects_faulty_candidate(fold, gate_arguments, corrupt):
    result = check_candidate(fold.model, FaultyModel(fold.model, corrupt), *gate_arguments)
    assert not result.passed
    assert "would rise" in result.summary or "no usable scores" in result.summary


@pytest.mark.parametrize("corrupt", [make_constant, add_noise, make_nan])
def test_check_candidate_replaces_faulty_current_model(fold, gate_arguments, corrupt):
    assert check_candidate(FaultyModel(fold.model, corrupt), fold.model, *gate_arguments).passed


def test_check_candidate_rejects_other_key_count(fold):
    enrolment = simulate_enrolment([20], key_count=8)
    result = check_candidate(fold.model, fold.model, enrolment, enrolment, fold.thresholds)
    assert (result.passed, result.candidate) == (False, None)
