"""The textbook pipeline as a baseline: per-sample scaling, GADF, a small CNN, triplet loss."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model.evaluation.baseline_features import compute_classic_timings
from model.evaluation.splits import Split
from model.evaluation.trials import ScoresByUser, TrialSet

STEP_COUNT = 1200
USERS_PER_BATCH = 24
ATTEMPTS_PER_USER = 4
MARGIN = 0.3
MAX_IMAGE_SIZE = 40  # longer series are averaged down to this, as is usual for angular fields


def score_plain_gadf(
    split: Split, trials: Mapping[str, TrialSet], *, seed: int, effort: float
) -> ScoresByUser:
    """Return each trial's Euclidean distance from the claimed user's mean embedding."""
    series = torch.tensor(compute_classic_timings(split.data.keys_ms), dtype=torch.float32)
    series = functional.adaptive_avg_pool1d(series, min(series.shape[1], MAX_IMAGE_SIZE))
    network = _train_network(series, split, seed, max(10, round(STEP_COUNT * effort)))
    with torch.inference_mode():
        embedding = torch.cat(
            [_embed(network, batch) for batch in torch.split(series, 256)]
        ).numpy()
    return {
        user: np.linalg.norm(
            embedding[user_trials.rows] - embedding[split.enrolment_rows[user]].mean(0), axis=1
        )
        for user, user_trials in trials.items()
    }


def compute_per_sample_gadf(series: Tensor) -> Tensor:
    """Return (n, S, S) GADF images of (n, S) series, each min-max scaled to [-1, 1]."""
    low, high = series.aminmax(dim=1, keepdim=True)
    angle = torch.arccos((2 * (series - low) / (high - low).clamp(min=1e-6) - 1).clamp(-1, 1))
    return torch.sin(angle[:, :, None] - angle[:, None, :])


def _embed(network: nn.Module, series: Tensor) -> Tensor:
    return functional.normalize(network(compute_per_sample_gadf(series)[:, None]))


def _train_network(series: Tensor, split: Split, seed: int, step_count: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _create_cnn(series.shape[1])
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=step_count)
    rng = np.random.default_rng(seed)
    enrolled = [split.enrolment_rows[user] for user in split.users]
    for _ in range(step_count):
        users = rng.permutation(len(enrolled))[:USERS_PER_BATCH]
        rows = [rng.choice(enrolled[user], ATTEMPTS_PER_USER, replace=False) for user in users]
        loss = _compute_triplet_loss(_embed(network, series[np.concatenate(rows)]))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    return network.eval()


def _create_cnn(size: int) -> nn.Module:
    def create_downsampling_block(input_channels: int, output_channels: int) -> list[nn.Module]:
        convolution = nn.Conv2d(input_channels, output_channels, 3, stride=2, padding=1)
        return [convolution, nn.BatchNorm2d(output_channels), nn.ReLU()]

    feature_count = 32 * ((size + 3) // 4) ** 2
    head = [nn.Flatten(), nn.Linear(feature_count, 256), nn.ReLU(), nn.Linear(256, 64)]
    return nn.Sequential(
        *create_downsampling_block(1, 16), *create_downsampling_block(16, 32), *head
    )


def _compute_triplet_loss(embedding: Tensor) -> Tensor:
    """Return the mean over the triplets that violate the margin. A user's rows are adjacent."""
    labels = torch.arange(len(embedding)) // ATTEMPTS_PER_USER
    is_same_user = labels[:, None] == labels
    anchor, positive = (is_same_user & ~torch.eye(len(is_same_user), dtype=torch.bool)).nonzero(
        as_tuple=True
    )
    distance = (2 - 2 * embedding @ embedding.T).clamp(min=1e-8).sqrt()
    excess = distance[anchor, positive, None] - distance[anchor] + MARGIN
    losses: Tensor = excess.relu() * ~is_same_user[anchor]
    return losses.sum() / losses.count_nonzero().clamp(min=1)
