"""The network that projects an attempt onto the map.

Each user in the training set has a cloud. Map units do not depend on the number of users, so the
map grows outwards and existing clouds never move. The network is trained with torch and evaluated
with NumPy, so that the server does not import torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats, RowIndices
from model.cloud_layer import CloudLayer
from model.projector_v1 import compute_offsets_v1

CLUSTER_SPACING = 4.0  # the typical distance between the centres of neighbouring clouds
INFLUENCE_RADIUS = 1.8  # of a cluster's local layer; centres are at least twice this far apart
REJECTION_DISTANCE = 0.6  # by which a dissimilar attempt is pushed away from a cloud's centre
REJECTION_STEEPNESS = 0.12  # per unit of similarity
CANDIDATE_COUNT = 5
CHUNK_SIZE = 512
# The safetensors key of each `Projector` field. Saved models depend on these keys.
STORAGE_KEYS = {
    "prototypes": "landmarks",
    "locations": "usual",
    "scales": "spread",
    "misfit_weights": "misfit_weight",
    "similarity_thresholds": "edge",
    "cluster_centres": "islands",
    "user_digests": "owners",
}
CLOUD_STORAGE_KEYS = {
    "means": "cloud_means",
    "axes": "cloud_axes",
    "residual_floors": "cloud_residual_floors",
    "shapes": "cloud_shapes",
}


@dataclass(frozen=True)
class Projector:
    """Two layers over P clusters, for embeddings of size D and F standardised timings.

    An attempt's similarity to a user is its embedding's dot product with their prototype, minus its
    timings' weighted misfit with their template: the two terms that a risk score also fuses.
    """

    prototypes: Floats  # (P, D)
    locations: Floats  # (P, F)
    scales: Floats  # (P, F)
    misfit_weights: Floats  # (P,)
    similarity_thresholds: Floats  # (P,): below these, an attempt is pushed out of the cluster
    cluster_centres: Floats  # (P, 2)
    user_digests: NDArray[np.int64]  # (P,): of user ids, by which retraining matches clusters
    clouds: CloudLayer | None  # None in models of data format 1

    def transform(self, embeddings: Floats, timings: Floats) -> Floats:
        """Return (n, 2) positions for (n, D) `embeddings` and their (n, F) `timings`."""
        positions = np.empty((len(embeddings), 2))
        for start in range(0, len(embeddings), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            coarse = self._interpolate_centres(embeddings[rows], timings[rows])
            positions[rows] = self._apply_local_offset(embeddings[rows], timings[rows], coarse)
        return positions

    def select_top_k(
        self, embeddings: Floats, timings: Floats
    ) -> tuple[RowIndices, Floats, Floats]:
        """Return the best clusters' indices, prototype matches and timing misfits, each (n, k).

        Column 0 is the worst match among them.
        """
        matches = embeddings @ self.prototypes.T
        count = min(CANDIDATE_COUNT + 1, len(self.cluster_centres))
        candidates = matches.argpartition(-count, axis=1)[:, -count:]
        misfits = _compute_misfit(self._compute_deviations(timings[:, None], candidates))
        return candidates, matches[np.arange(len(matches))[:, None], candidates], misfits

    def compute_similarity(
        self, embeddings: Floats, timings: Floats, cluster: RowIndices | int
    ) -> Floats:
        """Return the (n,) similarity of each attempt to the user of `cluster`."""
        misfit = self.misfit_weights[cluster] * _compute_misfit(
            self._compute_deviations(timings, cluster)
        )
        return np.asarray(np.vecdot(embeddings, self.prototypes.take(cluster, axis=0)) - misfit)

    def _interpolate_centres(self, embeddings: Floats, timings: Floats) -> Floats:
        """Apply layer 1: the mean of the cluster centres, weighted by a softmax of similarity."""
        candidates, matches, misfits = self.select_top_k(embeddings, timings)
        similarity = matches - self.misfit_weights[candidates] * misfits
        if len(self.cluster_centres) > CANDIDATE_COUNT + 1:
            # A cluster's weight decays to 0 as it leaves the top k, so the map is continuous.
            similarity += np.log(1e-30 - np.expm1(matches[:, :1] - matches))
        weights = np.exp(similarity - similarity.max(axis=1, keepdims=True))
        mixed = np.vecmat(weights, self.cluster_centres.take(candidates, axis=0))
        return np.asarray(mixed / weights.sum(axis=1, keepdims=True))

    def _apply_local_offset(self, embeddings: Floats, timings: Floats, coarse: Floats) -> Floats:
        """Apply layer 2: lay attempts out in the nearest cloud, and push dissimilar ones out of it.

        The effect decays to 0 at `INFLUENCE_RADIUS`, so the map is continuous between clouds.
        """
        cluster = (coarse @ self.cluster_centres.T - self._half_squared_norms).argmax(axis=1)
        centres = self.cluster_centres.take(cluster, axis=0)
        offsets = coarse - centres
        similarity = self.compute_similarity(embeddings, timings, cluster)
        shortfall = self.similarity_thresholds[cluster] - similarity
        rejection = (1 + np.tanh(REJECTION_STEEPNESS * shortfall[:, None])) / 2
        if self.clouds is None:
            deviations = self._compute_deviations(timings, cluster)
            return np.asarray(centres + compute_offsets_v1(offsets, deviations, rejection))
        influence = np.maximum(1 - (_compute_norms(offsets) / INFLUENCE_RADIUS) ** 2, 0)
        offsets += influence * (self.clouds.transform(embeddings, cluster) - offsets)
        push = REJECTION_DISTANCE * rejection * influence
        return np.asarray(centres + offsets * (1 + push / (_compute_norms(offsets) + 0.003)))

    def _compute_deviations(self, timings: Floats, cluster: RowIndices | int) -> Floats:
        deviations = timings - self.locations.take(cluster, axis=0)
        return np.asarray(deviations / self.scales.take(cluster, axis=0))

    @cached_property
    def _half_squared_norms(self) -> Floats:
        return np.asarray(np.square(self.cluster_centres).sum(axis=1) / 2)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fields by their safetensors keys."""
        arrays = {key: getattr(self, name) for name, key in STORAGE_KEYS.items()}
        if self.clouds:
            arrays |= {key: getattr(self.clouds, name) for name, key in CLOUD_STORAGE_KEYS.items()}
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Projector:
        """Return the projector that `to_arrays` serialised."""
        clouds = None
        if arrays.keys() & CLOUD_STORAGE_KEYS.values():
            clouds = CloudLayer(**{name: arrays[key] for name, key in CLOUD_STORAGE_KEYS.items()})
        return cls(**{name: arrays[key] for name, key in STORAGE_KEYS.items()}, clouds=clouds)

    @classmethod
    def concatenate(cls, projectors: Sequence[Projector]) -> Projector:
        """Return one projector with the clusters of all `projectors`, in order."""
        parts = [each.to_arrays() for each in projectors]
        arrays = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return cls.from_arrays(arrays)


def _compute_misfit(deviations: Floats) -> Floats:
    terms = deviations * deviations
    terms += 1
    # `einsum` is several times faster than `sum` over a short axis.
    return np.asarray(np.einsum("...f->...", np.log(terms, out=terms)) / deviations.shape[-1])


def _compute_norms(offsets: Floats) -> Floats:
    return np.asarray(np.hypot(offsets[:, :1], offsets[:, 1:]))
