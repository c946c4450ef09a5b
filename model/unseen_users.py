"""Stricter score normalisation for users who enrol after training.

The network has not learned to separate impostors from them. With a small training population,
neither the network nor the cohort covers typing like theirs.
"""

import numpy as np

from model.arrays import Floats
from model.bundle import FeatureBatch, Model
from model.normalisation import Z_SCORES, ScoreNormaliser, compute_cohort_quantiles
from model.sampling import TrainingSampler
from model.template import Template

# Cosine similarity to the nearest training centroid: of an unseen user, and of that same user.
SEEN_USER_COSINE_RANGE = (0.9, 0.97)
USER_COHORT_SIZE = 1000
# Impostors synthesised from one user score about this many z-scores lower than real impostors.
USER_COHORT_Z_BIAS = 0.25


def compute_centroid(features: FeatureBatch) -> Floats:
    """Return the (D,) mean embedding, scaled to unit length."""
    total = features.embedding.sum(axis=0)
    return np.asarray(total / np.linalg.norm(total))


def compute_unseen_user_weight(model: Model, enrolled: FeatureBatch) -> float:
    """Return a weight from 0, if `model` was trained on much the same enrolment, to 1 if not."""
    max_similarity = (model.population.centroids @ compute_centroid(enrolled)).max()
    return float(np.interp(max_similarity, SEEN_USER_COSINE_RANGE, (1, 0)))


def estimate_z_offset(model: Model, template: Template, cohort_quantiles: Floats) -> float:
    """Return the z-score offset that holds the FMR against impostors synthesised from the user."""
    durations_ms = template.features.durations_ms
    if durations_ms is None:
        return 0.0
    all_rows = np.arange(len(durations_ms))
    sampler = TrainingSampler(durations_ms, [all_rows], np.random.default_rng(0))
    user_cohort = model.encode_durations(sampler.sample_synthetic_users(USER_COHORT_SIZE, 1)[:, 0])
    lowest_quantile = compute_cohort_quantiles(template.compute_distance(user_cohort))[0]
    z_score = ScoreNormaliser.from_quantiles(cohort_quantiles).compute_z_scores(lowest_quantile)
    return max(0.0, float(Z_SCORES[0] - z_score) - USER_COHORT_Z_BIAS)
