"""The trainable Siamese network and its loss. Anchors, positives and negatives share weights."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_linear_bn_eval

from model.network import Dense, compute_activations

CHANNEL_COUNT = 12
HIDDEN_SIZE = 320
TEMPERATURE = 0.05
ANCHOR_GAIN = 4.0


class TrainableLayer(nn.Module):
    """A linear layer with optional batch normalisation and ReLU."""

    def __init__(
        self, linear: nn.Linear, *, has_batch_norm: bool = False, has_relu: bool = True
    ) -> None:
        super().__init__()
        self.linear, self.has_relu = linear, has_relu
        self.norm = nn.BatchNorm1d(linear.out_features) if has_batch_norm else None

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.norm(self.linear(inputs)) if self.norm else self.linear(inputs)
        return outputs.relu_() if self.has_relu else outputs

    def to_numpy(self) -> Dense:
        """Return a copy of the layer in evaluation mode, with batch normalisation fused in."""
        layer = deepcopy(self).eval()
        linear = fuse_linear_bn_eval(layer.linear, layer.norm) if layer.norm else layer.linear
        weight, bias = (tensor.detach().numpy().T.copy() for tensor in (linear.weight, linear.bias))
        return Dense(weight, bias, self.has_relu)


class SiameseNetwork(nn.Module):
    """Embeds images of `row_count` by `column_count` pixels."""

    def __init__(self, row_count: int, column_count: int, embedding_size: int) -> None:
        super().__init__()
        self.layers = [
            TrainableLayer(_create_row_convolution(column_count)),
            _create_hidden_layer(row_count * CHANNEL_COUNT),
            _create_hidden_layer(HIDDEN_SIZE),
            TrainableLayer(nn.Linear(HIDDEN_SIZE, embedding_size), has_relu=False),
        ]
        # Registers the parameters with torch. `layers` stays a list to keep its element type.
        self.registered_layers = nn.ModuleList(self.layers)

    def forward(self, images: Tensor) -> Tensor:
        """Return (n, D) embeddings of unit length for (n, rows, columns) images."""
        return compute_activations(self.layers, images)[-1]

    def to_numpy(self) -> tuple[Dense, ...]:
        """Return numpy layers that compute what this network does in evaluation mode."""
        return tuple(layer.to_numpy() for layer in self.layers)


def _create_hidden_layer(input_size: int) -> TrainableLayer:
    return TrainableLayer(nn.Linear(input_size, HIDDEN_SIZE, bias=False), has_batch_norm=True)


def _create_row_convolution(column_count: int) -> nn.Linear:
    """Return kernels whose ReLUs start with breakpoints spread over a row's first pixel.

    That pixel holds the row's own timing.
    """
    kernels = nn.Linear(column_count, CHANNEL_COUNT)
    with torch.no_grad():
        kernels.weight[:, 0] = ANCHOR_GAIN * (torch.arange(CHANNEL_COUNT) % 2 * 2 - 1)
        kernels.bias.copy_(ANCHOR_GAIN * torch.linspace(-0.45, 0.45, CHANNEL_COUNT))
    return kernels


def compute_info_nce_loss(embeddings: Tensor, forgeries: Tensor) -> Tensor:
    """Return the InfoNCE loss of (users, attempts, D) embeddings, over all anchor-positive pairs.

    An anchor's negatives are all other users' attempts, and the (n, D) `forgeries`.
    """
    user_count, attempt_count, _ = embeddings.shape
    flat = embeddings.flatten(0, 1)
    # Cosines lie in [-1, 1], so the exponentials cannot overflow and need no log-sum-exp shift.
    exp_logits = (flat / TEMPERATURE @ flat.T).exp()
    sums_by_user = exp_logits.view(user_count, attempt_count, user_count, attempt_count).sum(3)
    impostor_sums = (sums_by_user * (1 - torch.eye(user_count))[:, None]).sum(2, keepdim=True)
    forgery_sums = (embeddings / TEMPERATURE @ forgeries.T).exp().sum(2, keepdim=True)
    negative_logits = (impostor_sums + forgery_sums).log()
    losses = nn.functional.softplus(negative_logits - embeddings @ embeddings.mT / TEMPERATURE)
    pair_count = user_count * attempt_count * (attempt_count - 1)
    return (losses * (1 - torch.eye(attempt_count))).sum() / pair_count
