"""The z-score behind a verdict: the comparator's alone, or fused with the Siamese network's.

The offsets and weights were chosen on the public data sets, which makes the figures measured on
those development figures.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats
from model.comparator.profile import ComparatorProfile
from model.comparator.weights import CURRENT_WEIGHTS_VERSION, Weights

# Added without a trained model. It is the largest multiple of 0.05 at which no data set accepted
# over 1.5% of impostors with 5 or 20 attempts, whichever one of the three was left out.
UNTRAINED_Z_OFFSET = -0.05
# The comparator's share of the fused z-score, by the number of training attempts. A Siamese network
# that was trained on few is less accurate than the pretrained comparator.
WEIGHT_ATTEMPT_COUNTS = (100, 800)
FINE_TUNED_FUSION_WEIGHTS = (0.8, 0.4)
PRETRAINED_FUSION_WEIGHTS = (0.8, 0.25)
# With fewer users, fine-tuning is unreliable, so the pretrained weights are fused in its place.
MIN_FINE_TUNING_USER_COUNT = 10
# Fine-tuning samples closer impostors than its own users will meet. This offset removes that bias.
# It grows from 0 at `MIN_FINE_TUNING_USER_COUNT` users.
KNOWN_USER_Z_OFFSET = -0.13
FULL_OFFSET_USER_COUNT = 40
# Coarse batching lowers impostors' fused z-scores. This offset, by interval, restores the FMR.
COARSE_INTERVALS_MS = (50, 125)
COARSE_Z_OFFSETS = (0.0, 0.45)


@dataclass(frozen=True)
class TrainedComparator:
    """A trained model's comparator, with its share of the fused z-score.

    `known_user_z_offset` is added for the users that the model was trained on. `weights_version`
    names the shipped weights that score batched events.
    """

    weights: Weights
    fusion_weight: float
    known_user_z_offset: float
    weights_version: int = CURRENT_WEIGHTS_VERSION

    @classmethod
    def calibrate(cls, weights: Weights, user_count: int, attempt_count: int) -> TrainedComparator:
        """Return `weights` with the fusion parameters for a training set of that size."""
        is_fine_tuned = user_count >= MIN_FINE_TUNING_USER_COUNT
        weight_range = FINE_TUNED_FUSION_WEIGHTS if is_fine_tuned else PRETRAINED_FUSION_WEIGHTS
        weight = np.interp(math.log(attempt_count), np.log(WEIGHT_ATTEMPT_COUNTS), weight_range)
        ramp = np.interp(user_count, (MIN_FINE_TUNING_USER_COUNT, FULL_OFFSET_USER_COUNT), (0, 1))
        return cls(weights, float(weight), float(KNOWN_USER_Z_OFFSET * ramp))


@dataclass(frozen=True)
class Fusion:
    """One user's comparator profile, and how its z-scores join the Siamese network's."""

    profile: ComparatorProfile
    weight: float
    z_offset: float

    def fuse_z_scores(
        self, siamese: Floats, probes_ms: Floats, intervals_ms: NDArray[np.int64] | None
    ) -> Floats:
        """Return (n,) z-scores. The two are so correlated that their mean keeps their scale.

        The other arguments are those of `ComparatorProfile.compute_z_scores`.
        """
        comparator = self.profile.compute_z_scores(probes_ms, intervals_ms)
        fused = siamese + self.weight * (comparator - siamese) + self.z_offset
        if intervals_ms is not None:
            fused += np.interp(intervals_ms, COARSE_INTERVALS_MS, COARSE_Z_OFFSETS)
        return fused
