"""pyts GADF, a three-layer CNN with a triplet loss, and a library's own `transform` for the map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pyts.image import GramianAngularField
from torch import nn
lazy from openTSNE import TSNE
lazy from umap import UMAP

from model.arrays import Floats
from model.enrolment import Enrolment

STEPS = 1200
# 85 triplets are 255 attempts.
TRIPLETS_PER_STEP = 85
EMBEDDING_SIZE = 256
BATCH_SIZE = 1024


def compute_images(keys_ms: Floats) -> torch.Tensor:
    """Return the (n, 1, S, S) GADF images of (n, K, 2) timings."""
    press, release = keys_ms[..., 0], keys_ms[..., 1]
    series = np.hstack([release - press, np.diff(press), press[:, 1:] - release[:, :-1]])
    fields = GramianAngularField(method="difference").transform(series)
    return torch.from_numpy(fields).float().unsqueeze(1)


def build_network(side: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * (side // 8) ** 2, EMBEDDING_SIZE))


def train_network(enrolment: Enrolment, steps: int = STEPS) -> nn.Module:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    images = compute_images(enrolment.keys_ms)
    rows = np.stack(list(enrolment.group_rows_by_person().values()))
    network = build_network(images.shape[-1])
    optimiser, compute_loss = torch.optim.Adam(network.parameters()), nn.TripletMarginLoss()
    for _ in range(steps):
        own = rng.integers(len(rows), size=TRIPLETS_PER_STEP)
        other = (own + rng.integers(1, len(rows), size=TRIPLETS_PER_STEP)) % len(rows)
        user_indices = np.concatenate([own, own, other])
        batch = rows[user_indices, rng.integers(rows.shape[1], size=len(user_indices))]
        optimiser.zero_grad()
        compute_loss(*network(images[batch]).chunk(3)).backward()
        optimiser.step()
    return network.eval()


@torch.inference_mode()
def embed(network: nn.Module, keys_ms: Floats) -> Floats:
    """Return the (n, `EMBEDDING_SIZE`) embeddings of (n, K, 2) timings."""
    parts = np.split(keys_ms, range(BATCH_SIZE, len(keys_ms), BATCH_SIZE))
    return torch.cat([network(compute_images(part)) for part in parts]).numpy()


def fit_umap(embeddings: Floats) -> Any:
    return UMAP(compatibility_layout=True).fit(embeddings)


def fit_opentsne(embeddings: Floats) -> Any:
    return TSNE(n_jobs=-1).fit(embeddings)


MAP_FITTERS = {"umap": fit_umap, "opentsne": fit_opentsne}


@dataclass
class StockPipeline:
    network: nn.Module
    centroids: dict[str, Floats]
    threshold: float
    fitted_map: Any

    @classmethod
    def from_network(cls, network: nn.Module, enrolment: Enrolment, map_kind: str) -> StockPipeline:
        embeddings = embed(network, enrolment.keys_ms)
        rows = enrolment.group_rows_by_person()
        centroids = {name: embeddings[own].mean(axis=0) for name, own in rows.items()}
        own_centroids = np.stack([centroids[name] for name in enrolment.person])
        threshold = float(np.quantile(np.linalg.norm(embeddings - own_centroids, axis=1), 0.95))
        return cls(network, centroids, threshold, MAP_FITTERS[map_kind](embeddings))

    def score_attempts(self, claimed: list[str], keys_ms: Floats) -> tuple[Floats, Any, Floats]:
        """Return the (n,) distances, the (n,) acceptances and the (n, 2) map positions."""
        embeddings = embed(self.network, keys_ms)
        centroids = np.stack([self.centroids[name] for name in claimed])
        scores = np.linalg.norm(embeddings - centroids, axis=1)
        return scores, scores <= self.threshold, np.asarray(self.fitted_map.transform(embeddings))
