"""The weights that ship with the package, and the file format of any weights."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from model.arrays import Floats
from model.comparator.network import KEY_EMBEDDING, list_weight_shapes

type Weights = Mapping[str, Floats]

# Each decision names the version that scored it. New weights get a new number and file, and the
# earlier files stay in the package, so that their decisions can be re-derived.
CURRENT_WEIGHTS_VERSION = 1
WEIGHTS_VERSIONS = range(1, CURRENT_WEIGHTS_VERSION + 1)


class InvalidWeightsError(Exception):
    """A file is missing, or does not hold the weights of a comparator."""


def save_weights(weights: Weights, path: Path) -> None:
    """Write pretrained or fine-tuned `weights` to `path`, as safetensors."""
    save_file(dict(weights), path)


def load_weights(path: Path) -> dict[str, Floats]:
    """Return the weights at `path`. Raise `InvalidWeightsError` if the network cannot use them."""
    try:
        weights: dict[str, Floats] = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InvalidWeightsError(f"Cannot read comparator weights from {path}: {error}") from error
    embedding = weights.get(KEY_EMBEDDING)
    key_count = None if embedding is None else math.prod(embedding.shape[1:-1])
    for name, shape in list_weight_shapes(key_count).items():
        if name not in weights or weights[name].shape != shape:
            raise InvalidWeightsError(f"{path} has no weight {name!r} of shape {shape}.")
        if not np.isfinite(weights[name]).all():
            raise InvalidWeightsError(f"The weight {name!r} in {path} is not finite.")
    return weights


@cache
def load_pretrained_weights(version: int = CURRENT_WEIGHTS_VERSION) -> Weights:
    """Return the weights that `pretrain_weights` made from simulated typists alone."""
    return load_weights(Path(__file__).with_name(f"pretrained_v{version}.safetensors"))


@cache
def load_batched_weights(version: int = CURRENT_WEIGHTS_VERSION) -> Weights:
    """Return the weights that `pretrain_batched_weights` made for batched key events."""
    return load_weights(Path(__file__).with_name(f"batched_v{version}.safetensors"))
