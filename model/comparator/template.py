"""A user's template: all the work that an enrolment needs once, and the scoring of probes.

Durations are in ms and have shape (attempts, 2K - 1): hold, press-to-press gap, hold, ..., hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats
from model.comparator.features import (
    EnrolmentStatistics,
    compute_probe_features,
    summarise_enrolment,
)
from model.comparator.network import (
    KEY_EMBEDDING,
    Conditioning,
    Network,
    build_numpy_network,
)
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.normalisation import ScoreNormaliser

MIN_KEY_COUNT = 2
MAX_KEY_COUNT = 64
MAX_ENROLMENT_SIZE = 128  # older attempts are ignored
KEYS_PER_CHUNK = 2048  # so that the activations of a chunk of probes stay in the CPU's cache
MIN_QUANTILE_GAP = 0.1


@dataclass(frozen=True)
class ComparatorTemplate:
    """Scores probes against one enrolment. `build_template` makes it."""

    network: Network[Floats]
    statistics: EnrolmentStatistics
    conditioning: Conditioning[Floats]
    key_count: int
    normaliser: ScoreNormaliser

    def compute_logits(self, probes_ms: Floats) -> Floats:
        """Return (P,) log odds that an impostor typed each of (P, 2K - 1) durations."""
        if (key_count := _validate_durations("probes_ms", probes_ms)) != self.key_count:
            raise ValueError(
                f"probes_ms has {key_count} keys, but the template has {self.key_count}."
            )
        logits = np.empty(len(probes_ms))
        chunk_size = KEYS_PER_CHUNK // key_count
        for start in range(0, len(probes_ms), chunk_size):
            chunk = slice(start, start + chunk_size)
            features = compute_probe_features(self.statistics, probes_ms[None, chunk])
            logits[chunk] = self.network.compute_logits(self.conditioning, features)[0]
        return logits

    def compute_z_scores(self, probes_ms: Floats, penalties: Floats | float = 0.0) -> Floats:
        """Return (P,) normal quantiles of the share of impostors' attempts that score lower.

        `penalties` are log odds from other evidence, such as `Clock.compute_penalties`.
        """
        logits = self.compute_logits(probes_ms) + penalties
        return self.normaliser.compute_z_scores(logits)


def build_template(weights: Mapping[str, Floats], enrolment_ms: Floats) -> ComparatorTemplate:
    """Return the template for (N, 2K - 1) durations, oldest first.

    Raise `ValueError` if N or K is out of range, or if `weights` were fine-tuned for another K.
    """
    key_count = _validate_durations("enrolment_ms", enrolment_ms)
    if len(enrolment_ms) < MIN_SCORED_ATTEMPTS:
        raise ValueError(
            f"enrolment_ms has {len(enrolment_ms)} attempts, "
            f"fewer than MIN_SCORED_ATTEMPTS={MIN_SCORED_ATTEMPTS}."
        )
    if KEY_EMBEDDING in weights and (expected := weights[KEY_EMBEDDING].shape[1]) != key_count:
        raise ValueError(
            f"enrolment_ms has {key_count} keys, but the weights were fine-tuned for {expected}."
        )
    network = build_numpy_network(weights)
    statistics, features = summarise_enrolment(enrolment_ms[None, -MAX_ENROLMENT_SIZE:])
    conditioning = network.encode_template(features)
    normaliser = _build_normaliser(conditioning.impostor_quantiles[0, 0])
    return ComparatorTemplate(network, statistics, conditioning, key_count, normaliser)


def truncate_durations(durations_ms: Floats) -> Floats:
    """Return the durations of the first `MAX_KEY_COUNT` keys, which is all that is compared."""
    return durations_ms[:, : 2 * MAX_KEY_COUNT - 1]


def _build_normaliser(quantiles: Floats) -> ScoreNormaliser:
    """The network's predicted `quantiles` can cross, so they are first made increasing."""
    gaps = np.maximum(np.diff(quantiles.astype(np.float64)), MIN_QUANTILE_GAP)
    return ScoreNormaliser.from_quantiles(quantiles[0] + np.concatenate([[0], gaps.cumsum()]))


def _validate_durations(name: str, durations_ms: Floats) -> int:
    """Return the key count of `durations_ms`, or raise `ValueError`."""
    if durations_ms.ndim != 2 or durations_ms.shape[1] % 2 == 0:
        raise ValueError(f"{name} must have shape (attempts, 2K - 1), not {durations_ms.shape}.")
    key_count: int = (durations_ms.shape[1] + 1) // 2
    if not MIN_KEY_COUNT <= key_count <= MAX_KEY_COUNT:
        raise ValueError(
            f"{name} must have {MIN_KEY_COUNT} to {MAX_KEY_COUNT} keys, but has {key_count}."
        )
    if not np.isfinite(durations_ms).all():
        raise ValueError(f"{name} holds a duration that is not finite.")
    return key_count
