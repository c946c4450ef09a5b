import numpy as np
import pytest
import torch

from model.comparator import episodes
from model.comparator.episodes import DeploymentSampler
from model.comparator.features import compute_probe_features, summarise_enrolment
from model.comparator.network import Network
from model.comparator.template import build_template
from model.comparator.training import fine_tune_weights, pretrain_weights
from model.comparator.weights import load_pretrained_weights, load_weights, save_weights
from tests.model.comparator.simulated import simulate_episodes, simulate_histories


def compute_logistic_loss(weights, batch):
    logits = [
        build_template(weights, enrolment_ms).compute_logits(probes_ms)
        for enrolment_ms, probes_ms in zip(batch.enrolment_ms, batch.probes_ms, strict=True)
    ]
    genuine, impostor = np.split(np.array(logits), [batch.genuine_count], axis=1)
    return (np.logaddexp(0, genuine).mean() + np.logaddexp(0, -impostor).mean()) / 2


@pytest.fixture(scope="module")
def histories_ms():
    return simulate_histories(user_count=12, attempt_count=30)


@pytest.fixture(scope="module")
def fine_tuned(histories_ms):
    return fine_tune_weights(load_pretrained_weights(), histories_ms, step_count=40)


def test_pretrain_weights_learns_to_separate_simulated_typists():
    weights = pretrain_weights(step_count=60)

    assert compute_logistic_loss(weights, simulate_episodes(episode_count=30)) < 0.45


def test_pretrain_weights_is_determined_by_seed():
    first, same, other = (pretrain_weights(seed=seed, step_count=2) for seed in (4, 4, 5))

    assert all(np.array_equal(first[name], same[name]) for name in first)
    assert not np.array_equal(first["head.weight"], other["head.weight"])


def test_pretrain_weights_reports_each_step():
    calls = []

    pretrain_weights(step_count=2, progress=lambda *arguments: calls.append(arguments))

    assert calls == [(1, 2), (2, 2)]


def test_pretrain_weights_rejects_zero_steps():
    with pytest.raises(ValueError, match="step_count must be at least 1, but is 0"):
        pretrain_weights(step_count=0)


def test_network_gives_same_logits_in_torch_and_numpy(fine_tuned):
    batch = simulate_episodes(episode_count=3, key_count=6)
    tensors = {name: torch.tensor(values) for name, values in fine_tuned.items()}
    network = Network(tensors, torch.relu, torch.from_numpy)
    statistics, features = summarise_enrolment(batch.enrolment_ms)

    logits = network.compute_logits(
        network.encode_template(features), compute_probe_features(statistics, batch.probes_ms)
    )

    expected = build_template(fine_tuned, batch.enrolment_ms[2]).compute_logits(batch.probes_ms[2])
    assert logits[2].numpy() == pytest.approx(expected, abs=1e-3)


def test_fine_tune_weights_lowers_loss_on_deployment(fine_tuned, histories_ms):
    batch = DeploymentSampler(histories_ms, np.random.default_rng(9)).sample_episodes()

    pretrained_loss = compute_logistic_loss(load_pretrained_weights(), batch)

    assert compute_logistic_loss(fine_tuned, batch) < pretrained_loss


def test_fine_tuned_weights_survive_saving(fine_tuned, tmp_path):
    save_weights(fine_tuned, tmp_path / "weights")

    loaded = load_weights(tmp_path / "weights")

    assert loaded.keys() == fine_tuned.keys()
    assert all(np.array_equal(loaded[name], fine_tuned[name]) for name in loaded)


def test_build_template_rejects_weights_for_other_key_count(fine_tuned):
    with pytest.raises(ValueError, match="10 keys, but the weights were fine-tuned for 6"):
        build_template(fine_tuned, simulate_episodes().enrolment_ms[0])


def test_fine_tune_weights_rejects_single_user(histories_ms):
    with pytest.raises(ValueError, match=r"needs \d+ users .* has 1"):
        fine_tune_weights(load_pretrained_weights(), histories_ms[:1])


def test_deployment_sampler_draws_genuine_probes_after_enrolment(monkeypatch):
    # Durations grow with the attempt's index. Drift is disabled, as it would borrow that growth.
    monkeypatch.setattr(episodes, "BORROWED_DRIFT", 0.0)
    histories_ms = [np.tile(100 * 2.0 ** np.arange(n)[:, None], 5) for n in range(10, 50, 3)]
    sampler = DeploymentSampler(histories_ms, np.random.default_rng(0))

    for _ in range(20):
        batch = sampler.sample_episodes()
        assert (batch.probes_ms[:, : batch.genuine_count] > batch.enrolment_ms[:, -1:]).all()
