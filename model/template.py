"""A user's template, and the comparator that gives a probe's distance from it."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from model.arrays import Floats
from model.bundle import FeatureBatch

DECAY_ATTEMPTS = 32  # an attempt this much older than the latest has 1/e of its weight
SOFTMIN_TEMPERATURE = 0.06  # in cosine distance
REJECTED_DISTANCE_MARGIN = SOFTMIN_TEMPERATURE / 2
DEGREES_OF_FREEDOM = 2  # of the Student-t distribution, whose heavy tails tolerate one hesitation
MIN_SCALE = 0.1  # in population SDs
# Users speed up with practice, so their next gaps are expected to be this many scales shorter. The
# shift decays from the initial to the final value as the attempt count grows.
INITIAL_PRACTICE_SHIFT = 1.2
FINAL_PRACTICE_SHIFT = 0.3
PRACTICE_DECAY_ATTEMPTS = 120
# The background model of the likelihood ratio, in population SDs, and its weight in the ratio.
POPULATION_SCALE = 0.8
POPULATION_PRACTICE_SHIFT = 0.3
POPULATION_WEIGHT = 0.75
TIMING_LLR_WEIGHT = 0.25


@dataclass(frozen=True)
class Template:
    """A user's latest attempts with recency weights, and a Student-t fit of their timings."""

    features: FeatureBatch
    weights: Floats  # (n,), summing to 1
    location: Floats  # (3K - 2,), in population SDs
    scale: Floats  # (3K - 2,), in population SDs

    @classmethod
    def fit(cls, features: FeatureBatch, attempt_count: int) -> Template:
        """Return the template of `features`: the latest of `attempt_count`, oldest first."""
        weights, timings = _get_recency_weights(len(features)), features.timings
        # One step of iteratively reweighted least squares, from the weighted mean.
        residuals = timings - weights @ timings
        initial_scale = weights @ np.abs(residuals) + MIN_SCALE
        robust_weights = 1 / (DEGREES_OF_FREEDOM * initial_scale**2 + residuals * residuals)
        location = weights @ (robust_weights * timings) / (weights @ robust_weights)
        scale = weights @ np.abs(timings - location) + MIN_SCALE
        decay = math.exp(-attempt_count / PRACTICE_DECAY_ATTEMPTS)
        shift = FINAL_PRACTICE_SHIFT + (INITIAL_PRACTICE_SHIFT - FINAL_PRACTICE_SHIFT) * decay
        shifted_location = location - shift * scale * _get_gap_mask(len(location))
        return cls(features, weights, shifted_location, scale)

    def compute_distance(self, probes: FeatureBatch) -> Floats:
        """Return (n,) distances that fuse the embedding distance and the timing LLR."""
        timing_llr = self.compute_timing_llr(probes)
        return self.compute_embedding_distance(probes) + TIMING_LLR_WEIGHT * timing_llr

    def compute_embedding_distance(self, probes: FeatureBatch) -> Floats:
        """Return the (n,) soft minimum of the cosine distances to the template's embeddings.

        A minimum, unlike a distance to the centroid, allows a user several typing modes.
        """
        return _compute_softmin_distance(probes, self.features, self.weights)

    def compute_timing_llr(self, probes: FeatureBatch) -> Floats:
        """Return the (n,) mean log-likelihood ratio of the timings, population against user.

        Timings that are typical of everyone are thus weak evidence for this user.
        """
        timings, width = probes.timings, len(self.location)
        user_nll = _compute_student_t_nll((timings - self.location) / self.scale)
        population_residuals = timings + POPULATION_PRACTICE_SHIFT * _get_gap_mask(width)
        population_nll = _compute_student_t_nll(population_residuals / POPULATION_SCALE)
        return np.asarray((user_nll - POPULATION_WEIGHT * population_nll).sum(axis=1) / width)

    def is_closer_to_rejected(self, rejected: FeatureBatch, probe: FeatureBatch) -> bool:
        """Return whether one probe is clearly closer to `rejected` attempts than to the template.

        An impostor's false match resembles their other attempts. Genuine failures are scattered.
        """
        weights = np.full(len(rejected), 1 / len(rejected))
        distance = _compute_softmin_distance(probe, rejected, weights)
        return bool(distance + REJECTED_DISTANCE_MARGIN <= self.compute_embedding_distance(probe))


def _compute_softmin_distance(
    probes: FeatureBatch, references: FeatureBatch, weights: Floats
) -> Floats:
    logits = probes.embedding @ references.embedding.T
    logits /= SOFTMIN_TEMPERATURE
    return 1 - SOFTMIN_TEMPERATURE * np.log(np.exp(logits, out=logits) @ weights)


def _compute_student_t_nll(residuals: Floats) -> Floats:
    """Return the negative log-likelihood of standardised residuals, without its constants."""
    return np.log(1 + residuals * residuals / DEGREES_OF_FREEDOM)


@cache
def _get_recency_weights(count: int) -> Floats:
    weights = np.exp(np.arange(-count, 0, dtype=np.float32) / DECAY_ATTEMPTS)
    return np.asarray(weights / weights.sum())


@cache
def _get_gap_mask(width: int) -> Floats:
    """Return 1 for each gap and flight among `width` timings, and 0 for each hold."""
    return (np.arange(width) % 3 > 0).astype(np.float32)
