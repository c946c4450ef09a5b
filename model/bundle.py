"""A trained model, the features that it extracts, and its format on disk."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from model.arrays import Floats, RowIndices
from model.comparator.fusion import TrainedComparator
from model.comparator.weights import (
    CURRENT_WEIGHTS_VERSION,
    InvalidWeightsError,
    load_weights,
    save_weights,
)
from model.encoding import ENCODERS, Encoding, compute_gadf
from model.features import TimingScaler, compute_durations
from model.network import LAYER_NAMES, Dense, compute_activations
from model.projector import Projector

PIXELS_PER_CHUNK = 2**18  # keeps a chunk of images in the CPU cache
COMPARATOR_FILE = "comparator.safetensors"


class CorruptModelError(Exception):
    """The files in a model's directory are missing, unreadable or inconsistent."""


@dataclass(frozen=True)
class FeatureBatch:
    """The features of n attempts. None depends on the claimed user."""

    embedding: Floats  # (n, D), of unit length
    timings: Floats  # (n, 3K - 2), in population SDs
    durations_ms: Floats | None = None  # (n, 2K - 1); None for synthetic attempts

    def __len__(self) -> int:
        return len(self.embedding)

    def __getitem__(self, rows: slice | RowIndices) -> FeatureBatch:
        durations_ms = None if self.durations_ms is None else self.durations_ms[rows]
        return FeatureBatch(self.embedding[rows], self.timings[rows], durations_ms)

    def get_durations(self) -> Floats:
        """Return `durations_ms`. Raise `ValueError` for synthetic attempts, which have none."""
        if self.durations_ms is None:
            raise ValueError("This needs features from `encode`, not from `encode_durations`.")
        return self.durations_ms

    def concatenate(self, other: FeatureBatch) -> FeatureBatch:
        """Return these rows followed by those of `other`, with durations only if both have them."""
        durations = [part.durations_ms for part in (self, other) if part.durations_ms is not None]
        return FeatureBatch(
            np.concatenate([self.embedding, other.embedding]),
            np.concatenate([self.timings, other.timings]),
            np.concatenate(durations) if len(durations) == 2 else None,
        )


@dataclass(frozen=True)
class TrainingPopulation:
    """Statistics of the users that a network was trained on."""

    centroids: Floats  # (users, D): each user's mean embedding, of unit length
    cohort_quantiles: Floats  # the mean over the users' templates


@dataclass(frozen=True)
class Model:
    """Everything that training produces. It holds no user's template."""

    key_count: int
    encoding: Encoding
    scaling: TimingScaler
    network: tuple[Dense, ...]
    projector: Projector | None
    cohort: FeatureBatch  # one attempt each by synthetic impostors, for score normalisation
    population: TrainingPopulation
    comparator: TrainedComparator | None = None  # None in a model of format 1

    def encode(self, keys_ms: Floats) -> FeatureBatch:
        """Return the features of (n, K, 2) press and release times."""
        durations_ms = compute_durations(keys_ms)
        features = self.encode_durations(durations_ms)
        return FeatureBatch(features.embedding, features.timings, durations_ms.astype(np.float32))

    def encode_durations(self, durations_ms: Floats) -> FeatureBatch:
        """Return the features of (n, 2K - 1) synthetic durations.

        The result omits the durations, as they carry no evidence of a keyboard's quantisation.
        """
        timings = self.scaling.standardise(durations_ms)
        embedding = np.empty((len(timings), len(self.network[-1].bias)), np.float32)
        chunk_size = PIXELS_PER_CHUNK // timings.shape[1] ** 2 + 32
        for start in range(0, len(timings), chunk_size):
            rows = slice(start, start + chunk_size)
            embedding[rows] = self._compute_activations(timings[rows])[-1]
        return FeatureBatch(embedding, timings)

    def layers(self, keys_ms: Floats) -> dict[str, Floats]:
        """Return the (n, width) timings and layer outputs for (n, K, 2) key times, by name."""
        timings = self.scaling.standardise(compute_durations(keys_ms))
        outputs = zip(LAYER_NAMES, self._compute_activations(timings), strict=True)
        return {"timings": timings, **dict(outputs)}

    def _compute_activations(self, timings: Floats) -> list[Floats]:
        return compute_activations(self.network, ENCODERS[self.encoding](timings))

    def project(self, features: FeatureBatch) -> Floats:
        """Return (n, 2) map coordinates. Raise `ValueError` if the model has no map."""
        if self.projector is None:
            raise ValueError("This model was trained without a map (with_map=False).")
        return self.projector.transform(features.embedding, features.timings)

    def compute_images(self, keys_ms: Floats) -> Floats:
        """Return the (n, 3K - 1, 3K - 1) GADF images of (n, K, 2) key times."""
        return compute_gadf(self.scaling.standardise(compute_durations(keys_ms)))

    def save(self, directory: Path) -> None:
        """Write the model's files into `directory`. The array keys are a stored format."""
        directory.mkdir(parents=True, exist_ok=True)
        arrays = {
            "mean": self.scaling.mean,
            "spread": self.scaling.std,
            "directions": self.population.centroids,
            "marks": self.population.cohort_quantiles,
            "embedding": self.cohort.embedding,
            "timings": self.cohort.timings,
        }
        for index, layer in enumerate(self.network):
            arrays |= {f"weight.{index}": layer.weight, f"bias.{index}": layer.bias}
        save_file(arrays, directory / "weights.safetensors")
        map_arrays = self.projector.to_arrays() if self.projector else {}
        save_file(map_arrays, directory / "map.safetensors")
        metadata: dict[str, object] = {"key_count": self.key_count, "encoding": self.encoding}
        if self.comparator:
            save_weights(self.comparator.weights, directory / COMPARATOR_FILE)
            metadata["fusion"] = {
                "weight": self.comparator.fusion_weight,
                "known_user_z_offset": self.comparator.known_user_z_offset,
                "weights_version": self.comparator.weights_version,
            }
        (directory / "model.json").write_text(json.dumps(metadata))

    @classmethod
    def load(cls, directory: Path) -> Model:
        """Return the model saved in `directory`. Raise `CorruptModelError` if it is unusable."""
        try:
            metadata = json.loads((directory / "model.json").read_text())
            arrays = load_file(directory / "weights.safetensors")
            map_arrays = load_file(directory / "map.safetensors")
            weights = [
                (arrays[f"weight.{index}"], arrays[f"bias.{index}"])
                for index in range(len(LAYER_NAMES))
            ]
            model = cls(
                metadata["key_count"],
                metadata["encoding"],
                TimingScaler(arrays["mean"], arrays["spread"]),
                Dense.from_weights(weights),
                Projector.from_arrays(map_arrays) if map_arrays else None,
                FeatureBatch(arrays["embedding"], arrays["timings"]),
                TrainingPopulation(arrays["directions"], arrays["marks"]),
            )
            if fusion := metadata.get("fusion"):
                comparator = TrainedComparator(
                    load_weights(directory / COMPARATOR_FILE),
                    fusion["weight"],
                    fusion["known_user_z_offset"],
                    fusion["weights_version"],
                )
                model = replace(model, comparator=comparator)
            # A forward pass fails unless the files' shapes agree.
            model.encode(np.zeros((1, model.key_count, 2)))
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            SafetensorError,
            InvalidWeightsError,
        ) as error:
            raise CorruptModelError(f"The model in {directory} cannot be read: {error}") from error
        return model


@dataclass(frozen=True)
class PretrainedModel:
    """The shipped comparator, for a password of `key_count` keys. It has no embedding or map."""

    key_count: int
    weights_version: int = CURRENT_WEIGHTS_VERSION

    def encode(self, keys_ms: Floats) -> FeatureBatch:
        """Return the features of (n, K, 2) press and release times: their durations only."""
        empty = np.empty((len(keys_ms), 0), np.float32)
        return FeatureBatch(empty, empty, compute_durations(keys_ms).astype(np.float32))


type AnyModel = Model | PretrainedModel
