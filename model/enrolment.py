"""The labelled attempts that a model is trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.arrays import RowIndices

# The pretrained comparator scores a user from the first count, and a trained model from the second.
MIN_SCORED_ATTEMPTS = 5
MIN_ENROLMENT_ATTEMPTS = 20


@dataclass(frozen=True)
class Enrolment:
    """Attempts by known users. Each user's rows are in the order typed."""

    keys_ms: NDArray[np.float64]  # (n, K, 2): press and release
    person: NDArray[np.str_]  # (n,) opaque user ids
    sitting: NDArray[np.int64]  # (n,) numbers of the recording sessions

    def group_rows_by_person(self) -> dict[str, RowIndices]:
        """Return each user's row indices, with users in order of first appearance."""
        return group_rows_by_label(self.person)

    def take(self, rows: RowIndices | NDArray[np.bool_] | slice) -> Enrolment:
        """Return the attempts that the indices, mask or slice select."""
        return Enrolment(self.keys_ms[rows], self.person[rows], self.sitting[rows])


def group_rows_by_label(labels: NDArray[np.str_]) -> dict[str, RowIndices]:
    """Return each label's row indices, with labels in order of first appearance."""
    groups: dict[str, list[int]] = {}
    for row, label in enumerate(labels.tolist()):
        groups.setdefault(label, []).append(row)
    return {label: np.array(rows, dtype=np.intp) for label, rows in groups.items()}
