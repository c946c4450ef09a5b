"""Each user's training samples for the projector, and the parameters that follow from them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from model.arrays import Floats
from model.bundle import FeatureBatch, Model
from model.features import compute_durations
from model.mapping.augmentation import augment_with_drift
from model.mapping.cloud_fitting import fit_clouds
from model.profile import MAX_TEMPLATE_SIZE, Profile, build_profile, score
from model.projector import Projector
from model.template import DEGREES_OF_FREEDOM
from model.verdict import compute_thresholds

# A cloud is fitted to this many of the user's latest attempts, and of their augmented samples.
CLOUD_ATTEMPT_COUNT = 120
CLOUD_AUGMENTED_COUNT = 40
AFFINITY_SHARPNESS = 15.0
PROTOTYPE_SHARPNESS = 100.0
MISFIT_WEIGHT = 50.0
IMPOSTOR_COUNT = 500
REJECTION_RISK_FRACTION = 0.4  # of the interval from the accept threshold to the flag threshold


@dataclass(frozen=True)
class UserSamples:
    """A user's profile, and their attempts with simulated drift."""

    profile: Profile
    augmented: FeatureBatch

    @classmethod
    def generate(
        cls, model: Model, keys_ms: Floats, sample_count: int, rng: np.random.Generator
    ) -> UserSamples:
        """Return at least `sample_count` samples of (n, K, 2) `keys_ms`, which are oldest first."""
        keys_ms = keys_ms[-MAX_TEMPLATE_SIZE:]
        features = model.encode(keys_ms)
        profile = build_profile(model, features, features[:0])
        count = max(sample_count, CLOUD_AUGMENTED_COUNT)
        drawn_ms = compute_durations(rng.choice(keys_ms, count, p=profile.template.weights))
        return cls(profile, model.encode_durations(augment_with_drift(drawn_ms, rng)))

    def select_cloud_samples(self) -> FeatureBatch:
        """Return a batch of a fixed length, for which a short enrolment is repeated."""
        features = self.profile.template.features
        latest = features[np.arange(-CLOUD_ATTEMPT_COUNT, 0) % len(features)]
        return latest.concatenate(self.augmented[:CLOUD_AUGMENTED_COUNT])


def initialise_projector(users: Mapping[str, UserSamples], effort: float, seed: int) -> Projector:
    """Return a projector for `users` by id, whose centres and similarity thresholds are all 0."""
    templates = [each.profile.template for each in users.values()]
    centroids = np.array([each.profile.centroid for each in users.values()])
    return Projector(
        prototypes=PROTOTYPE_SHARPNESS * centroids / np.linalg.norm(centroids, axis=1)[:, None],
        locations=np.array([each.location for each in templates], np.float32),
        scales=np.array([DEGREES_OF_FREEDOM**0.5 * each.scale for each in templates], np.float32),
        misfit_weights=np.full(len(users), MISFIT_WEIGHT, np.float32),
        similarity_thresholds=np.zeros(len(users), np.float32),
        cluster_centres=np.zeros((len(users), 2), np.float32),
        user_digests=np.array([_hash_user_id(user_id) for user_id in users], np.int64),
        clouds=fit_clouds([each.select_cloud_samples() for each in users.values()], effort, seed),
    )


def compute_affinity(projector: Projector, embeddings: Floats) -> Floats:
    """Return the (P,) mean affinity of (n, D) `embeddings` to each cluster, not normalised."""
    matches = embeddings @ projector.prototypes.T / PROTOTYPE_SHARPNESS
    return np.asarray(np.exp(AFFINITY_SHARPNESS * matches).mean(axis=0), np.float64)


def fit_similarity_thresholds(
    model: Model, projector: Projector, users: Sequence[UserSamples]
) -> Projector:
    """Return `projector` with thresholds that reject as many probes as each user's profile does."""
    thresholds = compute_thresholds()
    max_risk = thresholds.accept + REJECTION_RISK_FRACTION * (thresholds.flag - thresholds.accept)
    similarity_thresholds = []
    for cluster, user in enumerate(users):
        probes = user.augmented.concatenate(model.cohort[:IMPOSTOR_COUNT])
        is_rejected = score(model, user.profile, probes) > max_risk
        similarity = projector.compute_similarity(probes.embedding, probes.timings, cluster)
        similarity_thresholds.append(np.quantile(similarity, is_rejected.mean()))
    return replace(projector, similarity_thresholds=np.array(similarity_thresholds, np.float32))


def _hash_user_id(user_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(user_id.encode(), digest_size=8).digest(), signed=True)
