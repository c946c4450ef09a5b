"""Muon (Jordan and others, 2024), which reaches a lower loss than AdamW in the same steps.

`torch.optim.Muon` orthogonalises each matrix separately and in bfloat16, which most CPUs only
emulate. This version takes all matrices as one float32 batch.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.02
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5


class BatchedMuon:
    """Updates matrices that have the same number of columns, and no more rows than columns."""

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self._matrices = matrices
        self._width = matrices[0].shape[1]
        self._momentum = torch.zeros(len(matrices), self._width, self._width)

    def apply_gradients(self, gradients: Sequence[Tensor], learning_rate: float) -> None:
        """Update each matrix in place, by the orthogonalised Nesterov momentum of its gradient."""
        stacked = torch.zeros_like(self._momentum)
        for padded, gradient in zip(stacked, gradients, strict=True):
            padded[: len(gradient)] = gradient
        self._momentum.lerp_(stacked, 1 - MOMENTUM)
        updates = _orthogonalise(stacked.lerp(self._momentum, MOMENTUM))
        for matrix, update in zip(self._matrices, updates, strict=True):
            decayed = matrix.detach().mul_(1 - learning_rate * WEIGHT_DECAY)
            decayed.sub_(update[: len(matrix)], alpha=learning_rate)


def _orthogonalise(matrices: Tensor) -> Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.square().sum(dim=(1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
