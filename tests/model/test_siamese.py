import math
from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from model.network import compute_activations
from model.siamese import TEMPERATURE, SiameseNetwork, compute_info_nce_loss


def sample_unit_vectors(*shape):
    return normalize(torch.randn(*shape, generator=torch.Generator().manual_seed(0)), dim=-1)


def test_compute_info_nce_loss_matches_reference_loop():
    embeddings, forgeries = sample_unit_vectors(4, 3, 8), -sample_unit_vectors(2, 8)
    losses = []
    for user, attempts in enumerate(embeddings):
        others = [row for other in range(4) if other != user for row in embeddings[other]]
        for anchor, positive in permutations(attempts, 2):
            margins = [anchor @ negative - anchor @ positive for negative in [*others, *forgeries]]
            losses.append(math.log1p(sum(math.exp(margin / TEMPERATURE) for margin in margins)))
    assert compute_info_nce_loss(embeddings, forgeries) == pytest.approx(np.mean(losses), rel=1e-4)


def test_compute_info_nce_loss_is_zero_for_separated_users():
    axes = torch.eye(3)
    assert compute_info_nce_loss(torch.stack([axes[[0, 0]], -axes[[0, 0]]]), axes[2:]) < 1e-6


def test_compute_info_nce_loss_is_finite_in_worst_case():
    axes = torch.eye(3)
    embeddings = torch.stack([axes[0], -axes[0]]).expand(2, 2, 3).contiguous()
    assert 10 < compute_info_nce_loss(embeddings, axes[2:]) < math.inf


def test_to_numpy_matches_torch_in_evaluation_mode():
    torch.manual_seed(0)
    network, images = SiameseNetwork(7, 7, 16), sample_unit_vectors(50, 7, 7)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.05)
    for _ in range(5):  # so that batch normalisation is no longer the identity
        network(images)[:, 0].sum().backward()
        optimiser.step()
    embeddings = compute_activations(network.to_numpy(), images.numpy())[-1]
    np.testing.assert_allclose(embeddings, network.eval()(images).detach(), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)
