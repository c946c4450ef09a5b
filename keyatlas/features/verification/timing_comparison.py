"""Compares a probe's holds and gaps with a user's reference attempts, in numbers and in words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from model.arrays import Floats
from model.features import LOG_OFFSET_MS, compute_durations
from store.configuration import Password

TYPICAL_QUANTILES = (0.05, 0.95)
MIN_OUTLIER_Z_SCORE = 2.5
# Lower bound of the log-scale deviation, about 5%: a coarse clock can give zero variance.
MIN_SCALE = 0.05
MIN_REPORTED_PACE_CHANGE = 0.2
MAX_DESCRIBED_OUTLIERS = 3
_NORMAL_IQR = 1.349


@dataclass(frozen=True)
class Timing:
    """A key's hold, or the gap from its press to the next. Nine in ten lie from low to high."""

    kind: Literal["hold", "gap"]
    label: str
    name: str
    ms: float
    usual_ms: float
    low_ms: float
    high_ms: float
    # A z-score of the log duration against the reference attempts. Positive is longer.
    deviation: float
    off: bool


def compare_timings(keys_ms: Floats, reference_keys_ms: Floats, password: Password) -> list[Timing]:
    """Return a `Timing` for each hold and gap of the probe `keys_ms`, in typing order.

    `keys_ms` is (K, 2), or (K - 1, 2) without Return. `reference_keys_ms` is (n, K, 2).
    """
    [probe_ms] = compute_durations(keys_ms[None])
    reference_ms = compute_durations(reference_keys_ms)[:, : len(probe_ms)]
    low, first_quartile, median, third_quartile, high = np.quantile(
        reference_ms, [TYPICAL_QUANTILES[0], 0.25, 0.5, 0.75, TYPICAL_QUANTILES[1]], axis=0
    )
    scale = np.maximum(_compute_log_ratio(third_quartile, first_quartile) / _NORMAL_IQR, MIN_SCALE)
    z_scores = _compute_log_ratio(probe_ms, median) / scale
    is_outlier = ((probe_ms < low) | (probe_ms > high)) & (np.abs(z_scores) >= MIN_OUTLIER_Z_SCORE)
    return [
        Timing(
            *_describe_duration(password, index),
            ms=round(float(probe_ms[index]), 1),
            usual_ms=round(float(median[index]), 1),
            low_ms=round(float(low[index]), 1),
            high_ms=round(float(high[index]), 1),
            deviation=round(float(z_scores[index]), 2),
            off=bool(is_outlier[index]),
        )
        for index in range(len(probe_ms))
    ]


def list_timing_names(password: Password) -> list[tuple[Literal["hold", "gap"], str, str]]:
    """Return the kind, axis label and name of each hold and gap, in typing order."""
    return [_describe_duration(password, index) for index in range(2 * password.key_count - 1)]


def describe_timings(timings: list[Timing]) -> str:
    """Return a sentence on the largest outliers, and one on the pace if it has changed."""
    outliers = sorted(
        (timing for timing in timings if timing.off), key=lambda timing: -abs(timing.deviation)
    )
    if not outliers:
        summary = "No single hold or gap was far from the usual."
    elif len(outliers) == 1:
        clause = _describe_outlier(outliers[0])
        summary = f"One of {len(timings)} timings was far from the usual: {clause}."
    else:
        clauses = "; ".join(map(_describe_outlier, outliers[:MAX_DESCRIBED_OUTLIERS]))
        qualifier = ", most of all these" if len(outliers) > MAX_DESCRIBED_OUTLIERS else ""
        summary = (
            f"{len(outliers)} of {len(timings)} timings were far from the usual{qualifier}: "
            f"{clauses}."
        )
    return " ".join([summary, *_describe_pace(timings)])


def _describe_outlier(timing: Timing) -> str:
    return f"{timing.name} was {timing.ms:,.0f} ms, against {timing.usual_ms:,.0f} ms"


def _describe_pace(timings: list[Timing]) -> list[str]:
    clauses = []
    for kind in ("hold", "gap"):
        ratios = [
            timing.ms / timing.usual_ms
            for timing in timings
            if timing.kind == kind and timing.usual_ms
        ]
        change = float(np.median(ratios or [1.0])) - 1
        if abs(change) >= MIN_REPORTED_PACE_CHANGE:
            clauses.append(
                f"{kind}s were {abs(change):.0%} {'longer' if change > 0 else 'shorter'}"
            )
    return [f"On the whole, {' and '.join(clauses)}."] if clauses else []


def _describe_duration(password: Password, index: int) -> tuple[Literal["hold", "gap"], str, str]:
    key, is_gap = divmod(index, 2)
    label, name = _describe_key(password, key)
    if not is_gap:
        return "hold", label, f"the hold of {name}"
    next_label, next_name = _describe_key(password, key + 1)
    return "gap", f"{label}→{next_label}", f"the gap from {name} to {next_name}"


def _describe_key(password: Password, index: int) -> tuple[str, str]:
    """Return the axis label of key `index`, and its name for use in a sentence."""
    if password.text is None:
        return str(index + 1), f"key {index + 1}"
    if index >= len(password.text):
        return "↵", "Return"
    character = password.text[index]
    label, name = ("␣", "Space") if character == " " else (character, f"“{character}”")
    return label, name if password.text.count(character) == 1 else f"{name} (key {index + 1})"


def _compute_log_ratio(numerator_ms: Floats, denominator_ms: Floats) -> Floats:
    return np.asarray(np.log((numerator_ms + LOG_OFFSET_MS) / (denominator_ms + LOG_OFFSET_MS)))
