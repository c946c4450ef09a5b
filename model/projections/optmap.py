"""OptMap, after Espadoto and others: a dense map of one profile's risk over the space of timings.

The projection is a weighted PCA of log durations. Its inverse is the PCA plane plus an
interpolation of the residuals, so the mapped surface passes through each attempt of the path.
Every cell is inverted to key times and scored by the model. No risk is interpolated.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.interpolate import RBFInterpolator

from model.arrays import Floats
from model.bundle import Model
from model.features import compute_log_durations, invert_log_durations
from model.profile import Profile, score
from model.projections.grid import Grid
from model.projections.linear import compute_weighted_axes

GRID_SIZE = 72
# In layout units. The path is interpolated almost exactly, which tolerates duplicate attempts.
PATH_SMOOTHING = 1e-4
GENUINE_SMOOTHING = 2.0


@dataclass(frozen=True)
class InvertibleProjection:
    """A linear projection of (n, 2K - 1) durations in ms to (n, 2) positions, with an inverse."""

    centre: Floats
    axes: Floats
    interpolate_residuals: RBFInterpolator

    @classmethod
    def fit(cls, genuine_ms: Floats, path_ms: Floats) -> InvertibleProjection:
        """Return a projection in which both sets have equal weight. `path_ms` may be empty."""
        points = compute_log_durations(np.vstack([genuine_ms, path_ms]).astype(np.float64))
        counts = np.array([len(genuine_ms), len(path_ms)])
        weights = 1 / np.repeat(counts, counts)
        axes = compute_weighted_axes(points, 2, np.outer(weights, weights))
        centre = points[: len(genuine_ms)].mean(axis=0)
        positions = (points - centre) @ axes
        residuals = points - centre - positions @ axes.T
        smoothing = np.repeat([GENUINE_SMOOTHING, PATH_SMOOTHING], counts)
        return cls(
            centre,
            axes,
            RBFInterpolator(positions, residuals, smoothing=smoothing, kernel="linear"),
        )

    def transform(self, durations_ms: Floats) -> Floats:
        """Return the positions of `durations_ms`."""
        return np.asarray((compute_log_durations(durations_ms) - self.centre) @ self.axes)

    def inverse_transform(self, positions: Floats) -> Floats:
        """Return the durations in ms at `positions`."""
        plane = self.centre + positions @ self.axes.T
        return invert_log_durations(plane + self.interpolate_residuals(positions))


@dataclass(frozen=True)
class OptMap:
    """The (y, x) risks on `grid`, and the (n, 2) positions of the profile and of the path."""

    grid: Grid
    risks: Floats
    genuine_positions: Floats
    path_positions: Floats


def compute_optmap(model: Model, profile: Profile, path_ms: Floats) -> OptMap:
    """Return the map of `profile`'s risk around its template and the (n, 2K - 1) `path_ms`."""
    genuine_ms = profile.template.features.durations_ms
    if genuine_ms is None:
        raise ValueError("profile.template has no durations_ms, so it cannot be mapped.")
    projection = InvertibleProjection.fit(genuine_ms, path_ms)
    genuine, path = projection.transform(genuine_ms), projection.transform(path_ms)
    grid = Grid.from_layout(np.vstack([genuine, path]), GRID_SIZE)
    keys_ms = _to_key_times(projection.inverse_transform(grid.list_positions()))
    # Interpolated durations are not multiples of a keyboard's clock step, which is no evidence.
    risks = score(model, replace(profile, quantisation=None), model.encode(keys_ms))
    return OptMap(grid, grid.reshape_values(risks), genuine, path)


def _to_key_times(durations_ms: Floats) -> Floats:
    """Return (n, K, 2) press and release times. It is the inverse of `compute_durations`."""
    press_ms = np.cumulative_sum(durations_ms[:, 1::2], axis=1, include_initial=True)
    return np.stack([press_ms, press_ms + durations_ms[:, 0::2]], axis=-1)
