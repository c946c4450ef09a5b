"""The inverse projection, after NNInv: from a map position to an embedding and timings.

Many attempts share a position, so the output is their mean. A mean has less noise than a real
attempt and is accepted too often, so the network also predicts the acceptance rate.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, grid_sample, mse_loss, normalize

from model.arrays import Floats
from model.bundle import FeatureBatch
from model.projector import CLUSTER_SPACING

CELL_SIZES = (CLUSTER_SPACING, CLUSTER_SPACING / 4)
GRID_CHANNELS = 16
HIDDEN_SIZE = 128
STEP_COUNT = 600
BATCH_SIZE = 1024
POSITION_NOISE = 0.1  # in map units; smooths the output between training positions


class InverseProjector(nn.Module):
    """An MLP over two learned feature grids.

    An MLP on x and y alone cannot separate a thousand clusters.
    """

    def __init__(self, bounds: Floats, embedding_size: int, timing_count: int) -> None:
        super().__init__()
        self.low, self.high = torch.tensor(bounds, dtype=torch.float32)
        self.output_sizes = [embedding_size, timing_count, 1]
        width, height = bounds[1] - bounds[0]
        self.grids = nn.ParameterList(
            torch.zeros(
                1, GRID_CHANNELS, round(height / cell_size) + 2, round(width / cell_size) + 2
            )
            for cell_size in CELL_SIZES
        )
        self.layers = nn.Sequential(
            nn.Linear(2 + len(CELL_SIZES) * GRID_CHANNELS, HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(HIDDEN_SIZE, sum(self.output_sizes)),
        )

    def forward(self, positions: Tensor) -> list[Tensor]:
        """Return embeddings (n, D), timings (n, F) and acceptance logits (n, 1)."""
        normalised = 2 * (positions - self.low) / (self.high - self.low) - 1
        sampled = [
            grid_sample(grid, normalised[None, None], align_corners=True) for grid in self.grids
        ]
        features = torch.cat([normalised, *(each[0, :, 0].T for each in sampled)], dim=1)
        return list(self.layers(features).split(self.output_sizes, dim=1))

    @torch.inference_mode()
    def predict(self, positions: Floats) -> tuple[FeatureBatch, Floats]:
        """Return the mean features and the (n,) acceptance rate at the (n, 2) `positions`."""
        embedding, timings, logits = self(torch.tensor(positions, dtype=torch.float32))
        features = FeatureBatch(normalize(embedding, dim=1).numpy(), timings.numpy())
        return features, logits[:, 0].sigmoid().numpy()


def fit_inverse(
    positions: Floats, attempts: FeatureBatch, accepted: NDArray[np.bool_], bounds: Floats
) -> InverseProjector:
    """Return a network trained to predict `attempts` and `accepted` from (n, 2) `positions`.

    `bounds` is (2, 2): the map's minimum corner, then its maximum.
    """
    inputs = torch.tensor(positions, dtype=torch.float32)
    embeddings, timings = torch.tensor(attempts.embedding), torch.tensor(attempts.timings)
    outcomes = torch.tensor(accepted, dtype=torch.float32)[:, None]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        inverse = InverseProjector(bounds, embeddings.shape[1], timings.shape[1])
        groups = [{"params": part.parameters()} for part in (inverse.grids, inverse.layers)]
        optimiser = torch.optim.Adam(groups, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, [0.1, 0.005], total_steps=STEP_COUNT
        )
        for _ in range(STEP_COUNT):
            rows = torch.randint(len(inputs), (BATCH_SIZE,))
            embedding, timing, logits = inverse(
                inputs[rows] + POSITION_NOISE * torch.randn(BATCH_SIZE, 2)
            )
            loss = (embedding - embeddings[rows]).square().sum(dim=1).mean()
            loss = loss + binary_cross_entropy_with_logits(logits, outcomes[rows])
            optimiser.zero_grad()
            torch.autograd.backward(loss + mse_loss(timing, timings[rows]))
            optimiser.step()
            schedule.step()
    return inverse
