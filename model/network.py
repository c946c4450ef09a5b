"""The forward pass of the Siamese network, and its trained weights.

The pass is written once, in operations that numpy and torch share. Training runs it on torch
layers, and scoring on `Dense` layers, which are several times faster for a single attempt.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from model.arrays import Floats

LAYER_NAMES = ("row convolution", "first hidden layer", "second hidden layer", "embedding")


def compute_activations[Array: Any](
    layers: Sequence[Callable[[Array], Array]], images: Array
) -> list[Array]:
    """Return each layer's (n, width) output for (n, rows, columns) images, the last normalised."""
    image_count, row_count, column_count = images.shape
    convolution, *hidden_layers, output_layer = layers
    # The kernel is as wide as the image, so the convolution is one linear map of every row.
    row_outputs = convolution(images.reshape(image_count * row_count, column_count))
    outputs = [row_outputs.reshape(image_count, row_count * row_outputs.shape[1])]
    for layer in hidden_layers:
        outputs.append(layer(outputs[-1]))
    embedding = output_layer(outputs[-1])
    return [*outputs, embedding / ((embedding * embedding).sum(1)[:, None] + 1e-12) ** 0.5]


@dataclass(frozen=True)
class Dense:
    """A trained layer, with its batch normalisation fused into the weights."""

    weight: Floats  # (inputs, outputs)
    bias: Floats
    has_relu: bool

    @classmethod
    def from_weights(cls, pairs: Sequence[tuple[Floats, Floats]]) -> tuple[Dense, ...]:
        """Return a network from (weight, bias) pairs. Every layer but the last has a ReLU."""
        return tuple(cls(*pair, has_relu=pair is not pairs[-1]) for pair in pairs)

    def __call__(self, inputs: Floats) -> Floats:
        outputs = inputs @ self.weight
        outputs += self.bias
        return np.maximum(outputs, 0, out=outputs) if self.has_relu else outputs
