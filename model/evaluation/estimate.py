"""Point estimates with 95% confidence intervals, from per-user values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

BOOTSTRAP_RESAMPLE_COUNT = 2000
Z_95 = 1.96

ValueByUser = dict[str, float]
MetricsByUser = dict[str, ValueByUser]
"""By metric name, the value for each user on whom it could be measured."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `low` and `high` are None if there is too little data."""

    value: float
    low: float | None = None
    high: float | None = None

    def scale(self, factor: float) -> Estimate:
        """Return the value and interval multiplied by a non-negative `factor`."""
        if self.low is None or self.high is None:
            return Estimate(self.value * factor)
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


def group_by_metric(values_by_user: Mapping[str, Mapping[str, float]]) -> MetricsByUser:
    """Return `{metric: {user: value}}` for `{user: {metric: value}}`."""
    metrics: MetricsByUser = {}
    for user, values in values_by_user.items():
        for name, value in values.items():
            metrics.setdefault(name, {})[user] = float(value)
    return metrics


def average_over_users(metrics: MetricsByUser) -> dict[str, float]:
    """Return each metric's mean over users."""
    return {name: float(np.mean(list(values.values()))) for name, values in metrics.items()}


def group_values_by_user(folds: Iterable[ValueByUser]) -> dict[str, list[float]]:
    """Return each user's values from the folds that measured them."""
    values: dict[str, list[float]] = {}
    for fold in folds:
        for user, value in fold.items():
            values.setdefault(user, []).append(value)
    return values


def bootstrap_user_mean(folds: Iterable[ValueByUser]) -> Estimate:
    """Return the mean over users and folds, with a percentile bootstrap interval over users.

    A user's values from several folds come from the same attempts, so they are resampled together.
    """
    user_values = group_values_by_user(folds).values()
    totals = np.array([sum(values) for values in user_values])
    counts = np.array([len(values) for values in user_values])
    mean, user_count = float(totals.sum() / counts.sum()), len(totals)
    if user_count < 2:
        return Estimate(mean)
    samples = np.random.default_rng(0).integers(
        user_count, size=(BOOTSTRAP_RESAMPLE_COUNT, user_count)
    )
    sample_means = totals[samples].sum(axis=1) / counts[samples].sum(axis=1)
    low, high = np.quantile(sample_means, [0.025, 0.975]).tolist()
    return Estimate(mean, min(low, mean), max(high, mean))


def compute_wilson_interval(rate: float, trial_count: int) -> Estimate:
    """Return `rate` with its Wilson score interval, which has a width even at rates of 0 and 1.

    `rate` can be a mean over users, and so need not be the whole count that SciPy requires.
    """
    weight = Z_95**2 / trial_count
    centre = (rate + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    low, high = max(centre - half_width, 0.0), min(centre + half_width, 1.0)
    return Estimate(rate, min(low, rate), max(high, rate))


def compute_conservative_interval(folds: Iterable[ValueByUser], trial_count: int) -> Estimate:
    """Return the mean rate with the union of the bootstrap and Wilson intervals.

    The bootstrap alone gives a zero-width interval for a few users without errors.
    """
    bootstrap = bootstrap_user_mean(folds)
    wilson = compute_wilson_interval(bootstrap.value, trial_count)
    candidates = (bootstrap.low, bootstrap.high, wilson.low, wilson.high)
    bounds = [bound for bound in candidates if bound is not None]
    return Estimate(bootstrap.value, min(bounds), max(bounds))
