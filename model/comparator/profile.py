"""A user's profile under the comparator: their latest attempts, and a template for each condition.

An input condition is a batching interval, which is 0 for a local keyboard. Durations are in ms and
have shape (n, 2K - 1), oldest first.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats
from model.batching import detect_batch_intervals, remove_jitter, simulate_batching
from model.comparator.clock import Clock, estimate_clock
from model.comparator.features import compute_timings
from model.comparator.template import (
    MAX_ENROLMENT_SIZE,
    ComparatorTemplate,
    build_template,
    truncate_durations,
)
from model.comparator.weights import Weights, load_batched_weights, load_pretrained_weights
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.maturity import MIN_FAIR_ATTEMPTS, compute_maturity

# A template takes as long to build as five logins, so one with many attempts is refitted only after
# this many adaptations.
REFIT_INTERVAL = 4
MAX_HISTORY_LENGTH = MAX_ENROLMENT_SIZE + REFIT_INTERVAL
# A probe is clearly closer to a failure than to the profile below this ratio of the distances.
MAX_FAILURE_DISTANCE_RATIO = 0.85


class _ConditionTemplate(NamedTuple):
    """`interval_ms` is that of the template's attempts. Only at 0 is there a `clock`."""

    template: ComparatorTemplate
    clock: Clock | None
    interval_ms: int


@dataclass(frozen=True)
class ComparatorProfile:
    """Scores probes by the comparator. `weights_version` names the shipped weights.

    `trained_weights` are a trained model's, and replace those for events that are not batched.
    """

    weights_version: int
    trained_weights: Weights | None
    durations_ms: Floats
    enrolled_count: int
    learned_count: int
    # By batching interval. Each is built when a probe first needs it.
    _templates: dict[int, _ConditionTemplate] = field(default_factory=dict, compare=False)

    @property
    def attempt_count(self) -> int:
        return self.enrolled_count + self.learned_count

    @property
    def is_provisional(self) -> bool:
        """Whether the profile has so few attempts that its flags are marked provisional."""
        return self.attempt_count < MIN_FAIR_ATTEMPTS

    @property
    def maturity(self) -> float:
        """From 0 to 1. Below 1, the flag threshold is raised."""
        return compute_maturity(self.attempt_count, is_pretrained=True)

    @property
    def fitted_count(self) -> int:
        """How many attempts there were at the latest refit. The templates hold no later ones."""
        pending_count = 0 if self.is_provisional else self.learned_count % REFIT_INTERVAL
        return self.attempt_count - pending_count

    def add_attempt(self, durations_ms: Floats) -> ComparatorProfile:
        """Return the profile adapted to the one attempt in `durations_ms`."""
        adapted = replace(
            self,
            durations_ms=np.concatenate([self.durations_ms, durations_ms])[-MAX_HISTORY_LENGTH:],
            learned_count=self.learned_count + 1,
        )
        has_same_templates = adapted.fitted_count == self.fitted_count
        return adapted if has_same_templates else replace(adapted, _templates={})

    def compute_z_scores(self, probes_ms: Floats, intervals_ms: NDArray[np.int64] | None) -> Floats:
        """Return the (n,) z-scores of the probes, each against the template of its condition.

        `intervals_ms` is from `detect_batch_intervals`. It is None for synthetic probes, which
        carry no evidence about a device.
        """
        probes_ms = truncate_durations(probes_ms)
        if intervals_ms is None:
            template, _, interval_ms = self._get_template(0)
            if not interval_ms:
                return template.compute_z_scores(probes_ms)
            return self._score_condition(probes_ms, 0)
        if not intervals_ms.any():
            return self._score_condition(probes_ms, 0)
        z_scores = np.empty(len(probes_ms))
        for interval_ms in np.unique(intervals_ms).tolist():
            rows = intervals_ms == interval_ms
            z_scores[rows] = self._score_condition(probes_ms[rows], interval_ms)
        return z_scores

    def is_closer_to_rejected(self, rejected_ms: Floats, probe_ms: Floats) -> bool:
        """Return whether one probe is clearly closer to a rejected attempt than to the profile."""
        attempts_ms = np.concatenate(
            [probe_ms, rejected_ms, self.durations_ms[-MAX_ENROLMENT_SIZE:]]
        )
        [timings] = compute_timings(attempts_ms[None])
        distances = np.arcsinh(np.abs(timings[:, 1:] - timings[:, :1])).mean(axis=0)
        to_rejected, to_profile = np.split(distances, [len(rejected_ms)])
        return bool(to_rejected.min() < MAX_FAILURE_DISTANCE_RATIO * to_profile.min())

    def get_condition_history(self, interval_ms: int) -> tuple[Floats, int]:
        """Return the attempts to compare a probe of `interval_ms` with, and their own interval.

        Batching can be simulated but not undone. So finer attempts are batched to match the probe,
        and coarser ones are left out, unless too few would remain: the probe is then too fine.
        """
        pending_count = self.attempt_count - self.fitted_count
        end = len(self.durations_ms) - pending_count
        history_ms = self.durations_ms[:end][-MAX_ENROLMENT_SIZE:]
        own_intervals_ms = detect_batch_intervals(history_ms)
        finest_usable_ms = int(np.sort(own_intervals_ms)[:MIN_SCORED_ATTEMPTS][-1])
        if common_ms := max(interval_ms, finest_usable_ms):
            history_ms = np.where(
                own_intervals_ms[:, None] < common_ms,
                simulate_batching(history_ms, common_ms),
                remove_jitter(history_ms, common_ms),
            )
        return history_ms[own_intervals_ms <= common_ms], common_ms

    def _score_condition(self, probes_ms: Floats, interval_ms: int) -> Floats:
        template, clock, common_ms = self._get_template(interval_ms)
        if clock:
            return template.compute_z_scores(probes_ms, clock.compute_penalties(probes_ms))
        if interval_ms < common_ms:
            # One at a time, so that a probe's phase does not depend on its row.
            rows = [simulate_batching(row[None], common_ms) for row in probes_ms]
            probes_ms = np.array(rows).reshape(probes_ms.shape)
        return template.compute_z_scores(remove_jitter(probes_ms, common_ms))

    def _get_template(self, interval_ms: int) -> _ConditionTemplate:
        if interval_ms not in self._templates:
            self._templates[interval_ms] = self._build_template(interval_ms)
        return self._templates[interval_ms]

    def _build_template(self, interval_ms: int) -> _ConditionTemplate:
        history_ms, common_ms = self.get_condition_history(interval_ms)
        history_ms = truncate_durations(history_ms)
        if common_ms:
            weights = load_batched_weights(self.weights_version)
            return _ConditionTemplate(build_template(weights, history_ms), None, common_ms)
        weights = self.trained_weights or load_pretrained_weights(self.weights_version)
        return _ConditionTemplate(
            build_template(weights, history_ms), estimate_clock(history_ms), 0
        )
