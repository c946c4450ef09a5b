"""The decision map: per-pixel verdicts and distortion, computed through the inverse projection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from model.arrays import Floats, RowIndices
from model.bundle import FeatureBatch, Model
from model.features import compute_durations
from model.mapping.augmentation import augment_with_drift
from model.mapping.inverse import InverseProjector, fit_inverse
from model.profile import Profile, score, score_parts
from model.projector import CLUSTER_SPACING

NO_USER = -1
PIXELS_PER_UNIT = 8
MAX_IMAGE_SIZE_PX = 400
MARGIN = 0.6 * CLUSTER_SPACING
HOLDOUT_STRIDE = 5
CANDIDATE_COUNT = 3  # only the users with the nearest centroids are scored
CHUNK_SIZE = 8192
FULL_SCALE_DISAGREEMENT = 30.0  # in points of risk
BLUR_SIGMA = 0.25  # in map units; hides the cell edges of the inverse's grids
MIN_NEIGHBOUR_COUNT = 3


@dataclass(frozen=True)
class ReconstructionMetrics:
    """The inverse projection's error on held-out enrolment attempts."""

    attempts: int
    # The fraction of the variance lost by projecting and inverting.
    embedding_error: float
    timing_error: float
    # The fraction of reconstructions that are identified as the same user as the original, counting
    # `NO_USER` as a user.
    identification_agreement: float


@dataclass(frozen=True)
class DecisionMap:
    """Per-pixel arrays of shape (height, width), with the first row at the top."""

    bounds: Floats  # (2, 2): the minimum corner, then the maximum
    accepted_as: RowIndices  # an index into the profiles, or NO_USER
    confidence: Floats  # 0 to 1
    gradient_magnitude: Floats  # change of the embedding per map unit
    # 1 where only the network accepts the best-matching user, -1 where only the timing statistic
    # does.
    disagreement: Floats
    reconstruction: ReconstructionMetrics


def compute_decision_map(
    model: Model,
    profiles: Sequence[Profile],
    keys_ms: Floats,
    user_indices: RowIndices,
    accept: float,
    progress: Callable[[str, float], None],
) -> DecisionMap:
    """Fit an inverse projection and return the decision map at the risk threshold `accept`.

    `keys_ms` is (n, K, 2), and the (n,) `user_indices` give each attempt's index into `profiles`.
    """
    progress("Learning the way back from the map", 0.2)
    held_out = np.arange(len(keys_ms)) % HOLDOUT_STRIDE == 0
    durations_ms = compute_durations(keys_ms[~held_out])
    augmented_ms = augment_with_drift(durations_ms, np.random.default_rng(0))
    training_features = model.encode_durations(np.vstack([durations_ms, augmented_ms])).concatenate(
        model.cohort
    )
    positions = model.project(training_features)
    bounds = np.array([positions.min(axis=0) - MARGIN, positions.max(axis=0) + MARGIN])
    originals = model.encode(keys_ms)
    centres = np.zeros((len(profiles), originals.embedding.shape[1]), np.float32)
    np.add.at(centres, user_indices, originals.embedding)
    identifier = _Identifier(
        model, profiles, centres / np.linalg.norm(centres, axis=1, keepdims=True), accept
    )
    inverse = fit_inverse(
        positions, training_features, identifier.identify(training_features) != NO_USER, bounds
    )

    progress("Scoring every pixel", 0.6)
    pixels, pixel_size = _build_pixel_grid(bounds)
    shape, pixel_positions = pixels.shape[:2], pixels.reshape(-1, 2)
    reconstructed, acceptance_rate = inverse.predict(pixel_positions)
    best_users, risk = identifier.find_best_match(reconstructed)
    # A reconstruction that projects far from its own pixel is unreliable.
    round_trip_weight = np.exp(
        -np.square(model.project(reconstructed) - pixel_positions).sum(axis=1)
        / (CLUSTER_SPACING / 2) ** 2
    )
    gradients = np.gradient(reconstructed.embedding.reshape(*shape, -1), pixel_size, axis=(0, 1))
    magnitude = np.sqrt(sum(np.square(gradient).sum(axis=2) for gradient in gradients))
    # The inverse is untrained in regions without training positions.
    neighbour_distance = (
        KDTree(positions).query(pixel_positions, k=[MIN_NEIGHBOUR_COUNT])[0].reshape(shape)
    )
    support_weight = np.exp(-((neighbour_distance / (CLUSTER_SPACING / 2)) ** 4))
    return DecisionMap(
        bounds=bounds,
        accepted_as=np.where(risk <= accept, best_users, NO_USER).reshape(shape),
        confidence=(round_trip_weight * acceptance_rate * (risk <= accept)).reshape(shape),
        gradient_magnitude=gaussian_filter(magnitude, BLUR_SIGMA / pixel_size) * support_weight,
        disagreement=(
            round_trip_weight * identifier.compute_disagreement(reconstructed, best_users)
        ).reshape(shape),
        reconstruction=_measure_reconstruction(
            inverse, identifier, originals[np.flatnonzero(held_out)]
        ),
    )


@dataclass(frozen=True)
class _Identifier:
    """1:N identification against `profiles`, whose unit-length centroids are `centres` (P, D)."""

    model: Model
    profiles: Sequence[Profile]
    centres: Floats
    accept: float

    def find_best_match(self, attempts: FeatureBatch) -> tuple[RowIndices, Floats]:
        """Return each attempt's lowest-risk user index, and that risk."""
        count = min(CANDIDATE_COUNT, len(self.profiles))
        parts = np.split(attempts.embedding, range(CHUNK_SIZE, len(attempts), CHUNK_SIZE))
        candidates = np.concatenate(
            [np.argpartition(part @ self.centres.T, -count)[:, -count:].copy() for part in parts]
        )
        risks = np.empty(candidates.shape)
        for user in np.unique(candidates):
            rows, columns = np.nonzero(candidates == user)
            risks[rows, columns] = score(self.model, self.profiles[user], attempts[rows])
        return candidates[np.arange(len(risks)), risks.argmin(axis=1)], risks.min(axis=1)

    def identify(self, attempts: FeatureBatch) -> RowIndices:
        """Return each attempt's user index, or `NO_USER` if no profile accepts it."""
        best_users, risk = self.find_best_match(attempts)
        return np.where(risk <= self.accept, best_users, NO_USER)

    def compute_disagreement(self, attempts: FeatureBatch, claimed: RowIndices) -> Floats:
        """Return `DecisionMap.disagreement` for each attempt against its `claimed` user."""
        network, statistic = np.empty((2, len(attempts)))
        for user in np.unique(claimed):
            rows = np.flatnonzero(claimed == user)
            parts = score_parts(self.model, self.profiles[user], attempts[rows])
            network[rows], statistic[rows] = parts
        disagrees = (network <= self.accept) != (statistic <= self.accept)
        return np.asarray(disagrees * ((statistic - network) / FULL_SCALE_DISAGREEMENT).clip(-1, 1))


def _build_pixel_grid(bounds: Floats) -> tuple[Floats, float]:
    """Return the (height, width, 2) pixel centres and the approximate pixel size in map units."""
    low, high = bounds
    size = max(1 / PIXELS_PER_UNIT, float((high - low).max()) / MAX_IMAGE_SIZE_PX)
    xs, ys = (
        np.linspace(start, end, 2 * round((end - start) / size) + 1)[1::2]
        for start, end in zip(low, high, strict=True)
    )
    return np.stack(np.meshgrid(xs, ys[::-1]), axis=2), size


def _measure_reconstruction(
    inverse: InverseProjector, identifier: _Identifier, originals: FeatureBatch
) -> ReconstructionMetrics:
    def compute_unexplained_variance(expected: Floats, predicted: Floats) -> float:
        return float(np.square(predicted - expected).mean() / expected.var(axis=0).mean())

    reconstructed, _ = inverse.predict(identifier.model.project(originals))
    return ReconstructionMetrics(
        attempts=len(originals),
        embedding_error=compute_unexplained_variance(originals.embedding, reconstructed.embedding),
        timing_error=compute_unexplained_variance(originals.timings, reconstructed.timings),
        identification_agreement=float(
            np.mean(identifier.identify(originals) == identifier.identify(reconstructed))
        ),
    )
