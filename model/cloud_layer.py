"""The projector's second layer: the position of an attempt within one user's cloud."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from model.arrays import Floats, RowIndices

MAP_UNITS_PER_EMBEDDING_UNIT = 1.3  # the same for all users, so that clouds' sizes are comparable
EPSILON = 1e-5  # a squared length; keeps the direction continuous at a cloud's centre


@dataclass(frozen=True)
class CloudLayer:
    """A parametric t-SNE of each of P users' attempts, for embeddings of size D."""

    means: Floats  # (P, D)
    axes: Floats  # (P, 2, D)
    # (P,): the median squared distance of the user's attempts from the plane of their axes.
    residual_floors: Floats
    shapes: Floats  # (P, 2, 2), of determinant 1: the elongation that stretching would round off

    def transform(self, embeddings: Floats, cluster: RowIndices) -> Floats:
        """Return the (n, 2) offsets of (n, D) unit `embeddings` from the centres of `cluster`.

        The axes give the direction. The length also includes any distance from their plane above
        the user's floor, so that an attempt far from the mean is never drawn near it.
        """
        weights, biases = self._affine_maps
        outputs = np.matvec(weights.take(cluster, axis=0), embeddings) + biases.take(
            cluster, axis=0
        )
        planar, squared_lengths = outputs[:, :2], outputs[:, 2]
        offsets = np.matvec(self.shapes.take(cluster, axis=0), planar)
        return np.asarray(
            MAP_UNITS_PER_EMBEDDING_UNIT * compute_radial_scale(planar, squared_lengths) * offsets
        )

    @cached_property
    def _affine_maps(self) -> tuple[Floats, Floats]:
        """The (P, 3, D) weights and (P, 3) biases that give both planar coordinates and a length.

        The squared distance from a mean is affine in an embedding of unit length.
        """
        weights = np.concatenate([self.axes, -2 * self.means[:, None]], axis=1)
        constants = 1 + np.vecdot(self.means, self.means) - self.residual_floors
        return weights, np.c_[-np.matvec(self.axes, self.means), constants]

    @classmethod
    def concatenate(cls, layers: Sequence[CloudLayer]) -> CloudLayer:
        """Return one layer with the users of all `layers`, in order."""
        return cls(
            np.concatenate([each.means for each in layers]),
            np.ascontiguousarray(np.concatenate([each.axes for each in layers])),
            np.concatenate([each.residual_floors for each in layers]),
            np.concatenate([each.shapes for each in layers]),
        )


def compute_radial_scale(planar: Floats, squared_lengths: Floats) -> Floats:
    """Return the (..., 1) factors of 1 or more that give (..., 2) `planar` those lengths."""
    ratio = squared_lengths / (np.vecdot(planar, planar) + EPSILON)
    return np.asarray(np.sqrt(np.maximum(ratio, 1))[..., None])
