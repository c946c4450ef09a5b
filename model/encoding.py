"""Image encodings of (n, F) standardised timings, where F = 3K - 2."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from model.arrays import Floats

Encoding = Literal["gadf", "gasf", "recurrence", "markov", "none"]

CLIP_SD = 3.5
MAX_ANGLE_RAD = math.radians(54)
MARKOV_EDGES_SD = (-1.15, -0.67, -0.32, 0.0, 0.32, 0.67, 1.15)  # octiles of a normal distribution


def prepend_anchor(timings: Floats) -> Floats:
    """Return an (n, F + 1) series: a zero, then the timings clipped and scaled to [-1, 1].

    The images encode differences only, so the constant preserves the absolute typing speed.
    """
    series = np.zeros((len(timings), timings.shape[1] + 1), np.float32)
    series[:, 1:] = timings.clip(-CLIP_SD, CLIP_SD) / CLIP_SD
    return series


def compute_angles(timings: Floats) -> Floats:
    """Return (n, F + 1) angles in radians, within `MAX_ANGLE_RAD` of a right angle."""
    return math.pi / 2 - prepend_anchor(timings) * MAX_ANGLE_RAD


def compute_gadf(timings: Floats) -> Floats:
    """Return the (n, F + 1, F + 1) Gramian angular difference field, sin(a_i - a_j)."""
    angles = compute_angles(timings)
    sin, cos = np.sin(angles), np.cos(angles)
    return _sum_outer_products((sin, -cos), (cos, sin))


def compute_gasf(timings: Floats) -> Floats:
    """Return the (n, F + 1, F + 1) Gramian angular summation field, cos(a_i + a_j)."""
    angles = compute_angles(timings)
    sin, cos = np.sin(angles), np.cos(angles)
    return _sum_outer_products((cos, -sin), (cos, sin))


def _sum_outer_products(left: tuple[Floats, Floats], right: tuple[Floats, Floats]) -> Floats:
    """By the angle sum identities a field is two outer products, which need no sine per pixel."""
    return np.asarray(np.stack(left, axis=2) @ np.stack(right, axis=1))


def compute_recurrence_plot(timings: Floats) -> Floats:
    """Return the (n, F + 1, F + 1) unthresholded recurrence plot, |x_i - x_j|."""
    series = prepend_anchor(timings)
    return np.asarray(np.abs(series[:, :, None] - series[:, None, :]))


def compute_markov_field(timings: Floats) -> Floats:
    """Return the (n, F + 1, F + 1) Markov transition field over the population's octiles."""
    states = np.searchsorted(MARKOV_EDGES_SD, prepend_anchor(timings) * CLIP_SD)
    one_hot = np.eye(len(MARKOV_EDGES_SD) + 1, dtype=np.float32)[states]
    counts = one_hot[:, :-1].mT @ one_hot[:, 1:]
    probabilities = counts / counts.sum(axis=2, keepdims=True).clip(min=1)
    return np.asarray(one_hot @ probabilities @ one_hot.mT)


def compute_identity_encoding(timings: Floats) -> Floats:
    """Return the series as (n, F + 1, 1): the control for the image encodings."""
    return prepend_anchor(timings)[:, :, None]


ENCODERS: dict[Encoding, Callable[[Floats], Floats]] = {
    "gadf": compute_gadf,
    "gasf": compute_gasf,
    "recurrence": compute_recurrence_plot,
    "markov": compute_markov_field,
    "none": compute_identity_encoding,
}
