"""SSNP, after Espadoto, Hirata and Telea: a self-supervised projection with its own inverse.

It is an autoencoder whose bottleneck is the projection. A second head on the decoder predicts
pseudo-labels from clustering, which separates the clusters. No true label is used.
"""

import numpy as np
import torch
from sklearn.cluster import AgglomerativeClustering
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from model.arrays import Floats

HIDDEN_SIZE = 96
POINTS_PER_CLUSTER = 15
MAX_CLUSTER_COUNT = 64
STEP_COUNT = 900
BATCH_SIZE = 128
MAX_LEARNING_RATE = 0.01
# An L2 penalty on the positions, which keeps the layout compact.
POSITION_PENALTY = 0.002


class SSNP(nn.Module):
    """An encoder to `dimensions` coordinates, and a decoder that inverts it."""

    def __init__(self, points: Floats, dimensions: int, cluster_count: int) -> None:
        super().__init__()
        self.mean = points.mean(axis=0)
        # One scale for all features, which preserves the distances between points.
        self.scale = float((points - self.mean).std()) or 1.0
        self.output_sizes = [points.shape[1], cluster_count]
        self.encoder = _build_mlp(points.shape[1], dimensions)
        self.decoder = _build_mlp(dimensions, sum(self.output_sizes))

    @classmethod
    def fit(cls, points: Floats, dimensions: int = 2, seed: int = 0) -> SSNP:
        """Return a network trained on (n, D) `points`."""
        cluster_count = max(2, min(MAX_CLUSTER_COUNT, len(points) // POINTS_PER_CLUSTER))
        pseudo_labels = torch.tensor(AgglomerativeClustering(cluster_count).fit_predict(points))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = cls(points, dimensions, cluster_count)
            inputs = network._standardise(points)
            optimiser = torch.optim.Adam(network.parameters(), fused=True)
            schedule = torch.optim.lr_scheduler.OneCycleLR(
                optimiser, MAX_LEARNING_RATE, total_steps=STEP_COUNT
            )
            for _ in range(STEP_COUNT):
                rows = torch.randperm(len(inputs))[:BATCH_SIZE]
                positions = network.encoder(inputs[rows])
                decoded, logits = network.decoder(positions).split(network.output_sizes, dim=1)
                loss = mse_loss(decoded, inputs[rows]) + cross_entropy(logits, pseudo_labels[rows])
                optimiser.zero_grad()
                torch.autograd.backward(loss + POSITION_PENALTY * positions.square().mean())
                optimiser.step()
                schedule.step()
        return network

    @torch.inference_mode()
    def transform(self, points: Floats) -> Floats:
        """Return the (n, dimensions) positions of (n, D) `points`, which may be unseen."""
        return np.asarray(self.encoder(self._standardise(points)).numpy(), np.float64)

    @torch.inference_mode()
    def inverse_transform(self, positions: Floats) -> Floats:
        """Return the (n, D) points that (n, dimensions) `positions` decode to."""
        outputs = self.decoder(torch.tensor(positions, dtype=torch.float32))
        return np.asarray(outputs[:, : len(self.mean)].numpy() * self.scale + self.mean)

    def _standardise(self, points: Floats) -> torch.Tensor:
        return torch.tensor((points - self.mean) / self.scale, dtype=torch.float32)


def _build_mlp(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_size, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, output_size),
    )
