"""Pretraining on simulated typists, and fine-tuning on a deployment's users. Both need torch."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from model.arrays import Floats
from model.batching import MAX_INTERVAL_MS, MIN_INTERVAL_MS, simulate_batching
from model.comparator.episodes import DeploymentSampler, EpisodeBatch
from model.comparator.features import compute_probe_features, summarise_enrolment
from model.comparator.network import (
    CHANNELS,
    KEY_EMBEDDING,
    Network,
    list_weight_shapes,
)
from model.comparator.optimiser import BatchedMuon
from model.comparator.simulator import Simulator
from model.normalisation import QUANTILE_LEVELS

# Called after each step with the number of steps done, and the total.
type ProgressCallback = Callable[[int, int], None]


class LearningRates(NamedTuple):
    """Peak rates. Muon updates the hidden matrices, and AdamW the other weights."""

    muon: float
    adam: float


PRETRAINING_STEPS = 6000
PRETRAINING_RATES = LearningRates(muon=0.012, adam=0.0036)
BATCHED_STEPS = 1200
FINE_TUNING_STEPS = 800
FINE_TUNING_RATES = LearningRates(muon=0.01, adam=0.01)
WARM_UP_STEPS = 30
KEYS_PER_BATCH = 320
QUANTILE_LOSS_WEIGHT = 0.02

_LEVELS = torch.tensor(QUANTILE_LEVELS)
# Dividing by the normal density gives the pinball losses of all levels the same curvature.
_LEVEL_WEIGHTS = torch.tensor(
    [1 / NormalDist().pdf(NormalDist().inv_cdf(level)) for level in QUANTILE_LEVELS]
)


def pretrain_weights(
    *, seed: int = 0, step_count: int = PRETRAINING_STEPS, progress: ProgressCallback | None = None
) -> dict[str, Floats]:
    """Return weights trained on simulated typists alone.

    The same `seed` gives the same weights on the same machine and number of threads.
    """
    rng = np.random.default_rng(seed)
    sample_batch = partial(_simulate_episodes, Simulator(rng), rng)
    weights = _initialise_weights(rng)
    return _fit_weights(weights, sample_batch, step_count, PRETRAINING_RATES, progress)


def pretrain_batched_weights(
    pretrained: Mapping[str, Floats],
    *,
    seed: int = 0,
    step_count: int = BATCHED_STEPS,
    progress: ProgressCallback | None = None,
) -> dict[str, Floats]:
    """Return `pretrained`, trained further on simulated typists whose key events are batched.

    Weights that never saw batching mistake its coarse timings for a wide template, and accept many
    impostors.
    """
    rng = np.random.default_rng(seed)
    simulator = Simulator(rng)

    def sample_batch() -> EpisodeBatch:
        episodes = _simulate_episodes(simulator, rng)
        interval_ms = _sample_log_uniform(rng, MIN_INTERVAL_MS, MAX_INTERVAL_MS)
        enrolment_ms, probes_ms = (
            simulate_batching(each.reshape(-1, each.shape[2]), interval_ms).reshape(each.shape)
            for each in (episodes.enrolment_ms, episodes.probes_ms)
        )
        return EpisodeBatch(enrolment_ms, probes_ms, episodes.genuine_count)

    return _fit_weights(pretrained, sample_batch, step_count, PRETRAINING_RATES, progress)


def fine_tune_weights(
    pretrained: Mapping[str, Floats],
    histories_ms: Sequence[Floats],
    *,
    seed: int = 0,
    step_count: int = FINE_TUNING_STEPS,
    progress: ProgressCallback | None = None,
) -> dict[str, Floats]:
    """Return weights for one text. They derive from users' typing, so they are biometric data.

    `histories_ms` holds each user's (attempts, 2K - 1) durations, oldest first.
    """
    sampler = DeploymentSampler(histories_ms, np.random.default_rng(seed))
    embedding_shape = list_weight_shapes(sampler.key_count)[KEY_EMBEDDING]
    weights = {**pretrained, KEY_EMBEDDING: np.zeros(embedding_shape, np.float32)}
    return _fit_weights(weights, sampler.sample_episodes, step_count, FINE_TUNING_RATES, progress)


def _sample_log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def _simulate_episodes(simulator: Simulator, rng: np.random.Generator) -> EpisodeBatch:
    key_count = int(rng.integers(6, 17)) if rng.random() < 0.8 else _sample_log_uniform(rng, 2, 64)
    return simulator.sample_episodes(
        episode_count=min(48, max(6, KEYS_PER_BATCH // key_count)),
        key_count=key_count,
        enrolment_size=_sample_log_uniform(rng, 4, 128 if rng.random() < 0.5 else 29),
        genuine_count=6,
        impostor_count=10,
    )


def _initialise_weights(rng: np.random.Generator) -> dict[str, Floats]:
    weights: dict[str, Floats] = {}
    for name, shape in list_weight_shapes().items():
        gain = (
            0.0 if "bias" in name else 0.7 if "input" in name else 0.1 if "output" in name else 0.3
        )
        weights[name] = rng.normal(0, gain / math.sqrt(shape[0]), shape).astype(np.float32)
    return weights


def _fit_weights(
    initial: Mapping[str, Floats],
    sample_batch: Callable[[], EpisodeBatch],
    step_count: int,
    rates: LearningRates,
    progress: ProgressCallback | None,
) -> dict[str, Floats]:
    if step_count < 1:
        raise ValueError(f"step_count must be at least 1, but is {step_count}.")
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in initial.items()}
    network = Network(weights, torch.relu, torch.from_numpy)
    matrices = [weight for weight in weights.values() if weight.shape[1:] == (CHANNELS,)]
    others = [weight for weight in weights.values() if weight.shape[1:] != (CHANNELS,)]
    muon, adam = BatchedMuon(matrices), torch.optim.AdamW(others, fused=True)
    for step in range(step_count):
        factor = min((step + 1) / WARM_UP_STEPS, 1 - step / step_count)
        for weight in weights.values():
            weight.grad = None
        torch.autograd.backward(_compute_loss(network, sample_batch()))
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, foreach=True)
        muon.apply_gradients(
            [each.grad for each in matrices if each.grad is not None], factor * rates.muon
        )
        adam.param_groups[0]["lr"] = factor * rates.adam
        adam.step()
        if progress:
            progress(step + 1, step_count)
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _compute_loss(network: Network[Tensor], batch: EpisodeBatch) -> Tensor:
    """Return the balanced logistic loss, plus the pinball loss of the impostor quantiles."""
    statistics, template_features = summarise_enrolment(batch.enrolment_ms)
    conditioning = network.encode_template(template_features)
    probe_features = compute_probe_features(statistics, batch.probes_ms)
    logits = network.compute_logits(conditioning, probe_features)
    genuine, impostor = logits.tensor_split([batch.genuine_count], dim=1)
    logistic_loss = (softplus(genuine).mean() + softplus(-impostor).mean()) / 2
    errors = impostor.detach()[..., None] - conditioning.impostor_quantiles
    pinball_loss = (errors * (_LEVELS - (errors < 0).float()) * _LEVEL_WEIGHTS).mean()
    return logistic_loss + QUANTILE_LOSS_WEIGHT * pinball_loss
