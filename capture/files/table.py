"""The result types of the file reader."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capture.files.key_labels import KeyCharacters


@dataclass(frozen=True)
class RowFault:
    """Why one attempt is unusable. `line` counts from 1, as an editor or spreadsheet does."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}"


@dataclass(frozen=True, eq=False)
class AttemptTable:
    """One entry for each of n attempts, in file order, including invalid ones."""

    user: NDArray[np.object_]
    """(n,) names as text. Empty where a row names nobody, which makes it unusable."""
    keys_ms: NDArray[np.float64]
    """(n, K, 2) press and release, first press at 0, rounded to 0.001 ms. NaN if unusable."""
    usable: NDArray[np.bool_]
    """(n,) False for the attempts that have a fault."""
    sitting: NDArray[np.int64]
    """(n,) 1 throughout when the files have no sittings."""
    typed_order: NDArray[np.intp]
    """(n,) indices that sort users by first appearance, and each user's rows in typing order."""
    faults: tuple[RowFault, ...]
    """One for each unusable attempt, in file order."""
    notes: tuple[str, ...]
    """What the reader inferred or skipped, to be shown to the user."""
    characters: KeyCharacters | None = None
    """(K,) the keys that the files name. It is for checks only, and is never stored."""
    file: NDArray[np.object_] | None = None
    """(n,) the name of each attempt's file. None for a table that was built in memory."""
    line: NDArray[np.int64] | None = None
    """(n,) the first line of each attempt in that file."""

    def build_fault(self, row: int, message: str) -> RowFault:
        """Return a fault at the file and line of attempt `row`."""
        if self.file is None or self.line is None:
            return RowFault("table", row + 1, message)
        return RowFault(self.file[row], int(self.line[row]), message)

    @property
    def key_count(self) -> int:
        return int(self.keys_ms.shape[1])

    @property
    def usable_in_typed_order(self) -> NDArray[np.intp]:
        """Indices of the usable attempts, sorted like `typed_order`."""
        return self.typed_order[self.usable[self.typed_order]]

    def __len__(self) -> int:
        return len(self.user)
