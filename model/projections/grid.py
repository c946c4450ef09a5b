"""The regular grid of positions at which a dense map is evaluated."""

from dataclasses import dataclass

import numpy as np

from model.arrays import Floats

MARGIN_FRACTION = 0.15  # of the layout's longer side


@dataclass(frozen=True)
class Grid:
    """The coordinates of the cell centres along each axis."""

    x: Floats
    y: Floats

    @classmethod
    def from_layout(cls, layout: Floats, size: int) -> Grid:
        """Return `size` by `size` cells that cover the (n, 2) `layout` with a margin."""
        margin = MARGIN_FRACTION * (np.ptp(layout, axis=0).max() or 1)
        return cls(*np.linspace(layout.min(axis=0) - margin, layout.max(axis=0) + margin, size).T)

    def list_positions(self) -> Floats:
        """Return the (cells, 2) centres, row by row."""
        return np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)

    def reshape_values(self, values: Floats) -> Floats:
        """Return one value per cell as a (y, x) matrix."""
        return values.reshape(len(self.y), len(self.x))
