import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from capture.simulation import simulate_typists
from model.bundle import CorruptModelError, Model
from model.encoding import ENCODERS
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.evaluation.rates import compute_eer
from model.profile import score
from model.training import TrainingSettings, train
from tests.model.population import (
    ENROLLED_TYPISTS,
    build_enrolment,
    enrol_typist,
    generate_probes,
    train_quick_model,
)

pytestmark = pytest.mark.slow

PROBES = generate_probes(ENROLLED_TYPISTS, 5)


def compute_mean_eer(model, typists):
    rates = []
    for typist in typists:
        profile, others = enrol_typist(model, typist), [t for t in typists if t is not typist]
        genuine, impostor = (model.encode(generate_probes(item)) for item in ([typist], others))
        rates.append(compute_eer(score(model, profile, genuine), score(model, profile, impostor)))
    return np.mean(rates)


def test_train_is_determined_by_seed():
    first, again, other = (train_quick_model(ENROLLED_TYPISTS, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.encode(PROBES).embedding, again.encode(PROBES).embedding)
    np.testing.assert_array_equal(first.cohort.timings, again.cohort.timings)
    assert not np.allclose(first.encode(PROBES).embedding, other.encode(PROBES).embedding)


def test_train_preserves_global_rng_state():
    state = torch.get_rng_state()
    train_quick_model(ENROLLED_TYPISTS[:1])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("key_count", [6, 11, 65])
def test_train_separates_users_at_any_key_count(key_count):
    typists = simulate_typists(4, key_count)
    assert compute_mean_eer(train_quick_model(typists), typists) < 0.1


@pytest.mark.parametrize(
    "settings", [{"encoding": item} for item in ENCODERS] + [{"embedding_size": 2}], ids=str
)
def test_load_restores_identical_scores(tmp_path, settings):
    model = train_quick_model(ENROLLED_TYPISTS[:2], **settings)
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    before, after = (
        score(m, enrol_typist(m, ENROLLED_TYPISTS[0]), m.encode(PROBES)) for m in (model, loaded)
    )
    np.testing.assert_array_equal(before, after)
    assert loaded.encode(PROBES).embedding.shape[1] == settings.get("embedding_size", 128)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("weights.safetensors", "cut short"),
        ("map.safetensors", ""),
        ("model.json", "[]"),
        ("model.json", json.dumps({"key_count": 12, "encoding": "gadf"})),
        ("model.json", json.dumps({"key_count": 11, "encoding": "none"})),
    ],
)
def test_load_rejects_corrupt_files(tmp_path, population_model, name, content):
    population_model.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(CorruptModelError, match="cannot be read"):
        Model.load(tmp_path)


def test_save_keeps_stored_array_keys(tmp_path, population_model):
    population_model.save(tmp_path)
    layer_keys = {f"{kind}.{index}" for kind in ("weight", "bias") for index in range(4)}
    other_keys = {"mean", "spread", "directions", "marks", "embedding", "timings"}
    assert set(load_file(tmp_path / "weights.safetensors")) == layer_keys | other_keys


def test_train_omits_users_below_minimum():
    enrolment = build_enrolment(ENROLLED_TYPISTS[:2], MIN_ENROLMENT_ATTEMPTS)
    settings = TrainingSettings(effort=0.02, with_map=False)
    model = train(enrolment.take(slice(-1)), settings)
    expected = train(enrolment.take(slice(MIN_ENROLMENT_ATTEMPTS)), settings)
    np.testing.assert_array_equal(model.cohort.embedding, expected.cohort.embedding)


def test_train_rejects_enrolment_below_minimum():
    with pytest.raises(ValueError, match=r"at least 20 attempts.*is 19"):
        train(build_enrolment(ENROLLED_TYPISTS[:1], MIN_ENROLMENT_ATTEMPTS - 1))


@pytest.fixture(scope="module")
def observed_training():
    """The checkpoints by fraction of steps done, and the reported progress fractions."""
    checkpoints, fractions = {}, []
    train(
        build_enrolment(ENROLLED_TYPISTS),
        TrainingSettings(effort=0.03, with_map=False),
        progress=lambda _, fraction: fractions.append(fraction),
        watch=lambda step, step_count, model: checkpoints.update({step / step_count: model}),
    )
    return checkpoints, fractions


def test_train_checkpoints_show_users_separating(observed_training):
    checkpoints, _ = observed_training
    keys_ms = generate_probes(ENROLLED_TYPISTS, 10)
    is_same_user = np.kron(np.eye(len(ENROLLED_TYPISTS)), np.ones((10, 10))) > 0

    def compute_contrast(model):
        embedding = model.encode(keys_ms).embedding
        cosines = embedding @ embedding.T
        return cosines[is_same_user].mean() - cosines[~is_same_user].mean()

    assert compute_contrast(checkpoints[1]) > 2 * compute_contrast(checkpoints[0])


def test_train_reports_increasing_progress(observed_training):
    _, fractions = observed_training
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_layers_ends_with_embedding(population_model):
    expected = population_model.encode(PROBES).embedding
    np.testing.assert_array_equal(population_model.layers(PROBES)["embedding"], expected)


def test_stream_imports_without_torch():
    code = "import sys, model.stream; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
