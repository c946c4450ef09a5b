"""The forward pass, written once in operations that NumPy and torch share.

The template encoder runs once for an enrolment, and yields biases for each layer of the probe
network. Activations have shape (K keys, E episodes, P probes, channels).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from model.arrays import Floats
from model.comparator.features import PROBE_FEATURE_COUNT, TEMPLATE_FEATURE_COUNT
from model.normalisation import QUANTILE_LEVELS

CHANNELS = 48
# Each residual block sees one neighbour of each key: -1 is the previous key.
NEIGHBOUR_OFFSETS = (-1, 1)
# The template encoder predicts the impostors' logits at `QUANTILE_LEVELS`, in this unit.
QUANTILE_SCALE = 4.0
# For each key: the gain and the bias of the probe network's input, and the bias of each block.
CONDITION_COUNT = 2 + len(NEIGHBOUR_OFFSETS)
# Only fine-tuned weights have it. Row 0 joins the encoder's input, and the others its outputs.
KEY_EMBEDDING = "key_embedding"


class Conditioning[Array](NamedTuple):
    """The template encoder's output. Each array broadcasts over probes."""

    gain: Array
    input_bias: Array
    block_biases: list[Array]
    head_bias: Array
    impostor_quantiles: Array  # (E, 1, len(QUANTILE_LEVELS))


@dataclass(frozen=True)
class Network[Array: Any]:
    """Weights by name, with the two operations that differ between NumPy and torch."""

    weights: Mapping[str, Array]
    relu: Callable[[Array], Array]
    from_numpy: Callable[[Floats], Array]

    def encode_template(self, features: Floats) -> Conditioning[Array]:
        """Return the conditioning for (K, E, 1, TEMPLATE_FEATURE_COUNT) features."""
        hidden = self._apply_affine("template.input", self.from_numpy(features))
        if KEY_EMBEDDING in self.weights:
            hidden = hidden + self.weights[KEY_EMBEDDING][0]
        hidden = self.relu(hidden)
        for index, offset in enumerate(NEIGHBOUR_OFFSETS):
            name = f"template.block{index}"
            hidden = self._apply_block(name, hidden, offset, self.weights[f"{name}.bias"])
        biases = [
            self._apply_affine(f"condition{index}", hidden) for index in range(CONDITION_COUNT)
        ]
        if KEY_EMBEDDING in self.weights:
            biases = [bias + self.weights[KEY_EMBEDDING][1 + i] for i, bias in enumerate(biases)]
        pooled = hidden.sum(0) / len(hidden)
        head_bias = self._apply_affine("condition.head", pooled)
        summary = self.relu(self._apply_affine("quantile.hidden", pooled))
        quantiles: Array = self._apply_affine("quantile.output", summary) * QUANTILE_SCALE
        gain: Array = biases[0] + 1
        return Conditioning(gain, biases[1], biases[2:], head_bias, quantiles)

    def compute_logits(self, conditioning: Conditioning[Array], features: Floats) -> Array:
        """Return (E, P) log odds of an impostor for (K, E, P, PROBE_FEATURE_COUNT) features."""
        key_count = len(features)
        hidden = self._apply_linear("probe.input", self.from_numpy(features))
        hidden = self.relu(hidden * conditioning.gain + conditioning.input_bias)
        for index, offset in enumerate(NEIGHBOUR_OFFSETS):
            bias = conditioning.block_biases[index]
            hidden = self._apply_block(f"probe.block{index}", hidden, offset, bias)
        pooled = hidden.sum(0) / key_count
        head = self.relu(self._apply_linear("head", pooled) + conditioning.head_bias)
        logits: Array = self._apply_affine("output", pooled + head)[..., 0] * key_count**0.5
        return logits

    def _apply_block(self, name: str, hidden: Array, offset: int, bias: Array) -> Array:
        key_count = len(hidden)
        shift = self.from_numpy(_build_shift_matrix(key_count, offset))
        neighbours = (shift @ hidden.reshape(key_count, -1)).reshape(hidden.shape)
        update = self._apply_linear(f"{name}.key", hidden)
        update += self._apply_linear(f"{name}.neighbour", neighbours)
        update += self._apply_linear(f"{name}.mean", hidden.sum(0) / key_count)
        update += bias
        output: Array = hidden + self.relu(update)
        return output

    def _apply_linear(self, name: str, inputs: Array) -> Array:
        outputs: Array = inputs @ self.weights[f"{name}.weight"]
        return outputs

    def _apply_affine(self, name: str, inputs: Array) -> Array:
        outputs: Array = self._apply_linear(name, inputs) + self.weights[f"{name}.bias"]
        return outputs


def build_numpy_network(weights: Mapping[str, Floats]) -> Network[Floats]:
    """Return a network that scores in NumPy."""
    return Network(weights, _apply_relu, np.asarray)


def list_weight_shapes(key_count: int | None = None) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight by name. `key_count` is None unless fine-tuned."""
    square = (CHANNELS, CHANNELS)
    shapes: dict[str, tuple[int, ...]] = {
        "template.input.weight": (TEMPLATE_FEATURE_COUNT, CHANNELS),
        "template.input.bias": (CHANNELS,),
        "probe.input.weight": (PROBE_FEATURE_COUNT, CHANNELS),
        "head.weight": square,
        "output.weight": (CHANNELS, 1),
        "output.bias": (1,),
        "quantile.output.weight": (CHANNELS, len(QUANTILE_LEVELS)),
        "quantile.output.bias": (len(QUANTILE_LEVELS),),
    }
    for index in range(len(NEIGHBOUR_OFFSETS)):
        shapes[f"template.block{index}.bias"] = (CHANNELS,)
        for stage in ("template", "probe"):
            for source in ("key", "neighbour", "mean"):
                shapes[f"{stage}.block{index}.{source}.weight"] = square
    for name in [
        *(f"condition{index}" for index in range(CONDITION_COUNT)),
        "condition.head",
        "quantile.hidden",
    ]:
        shapes |= {f"{name}.weight": square, f"{name}.bias": (CHANNELS,)}
    if key_count is not None:
        shapes[KEY_EMBEDDING] = (1 + CONDITION_COUNT, key_count, 1, 1, CHANNELS)
    return shapes


def _apply_relu(values: Floats) -> Floats:
    return np.maximum(values, 0, out=values)


@cache
def _build_shift_matrix(key_count: int, offset: int) -> Floats:
    return np.eye(key_count, k=offset, dtype=np.float32)
