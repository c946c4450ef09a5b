"""The demo's subjects: enrolled users and unenrolled impostors, with their login timings."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from capture.files.table import AttemptTable
from capture.simulation import SITTING_SIZE, SimulatedTypist, simulate_typists
from keyatlas.core.errors import InvalidInputError
from model.arrays import Floats
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, group_rows_by_label

SIMULATED_SOURCE = "simulated"
SIMULATED_USER_COUNT = 24
SIMULATED_IMPOSTOR_COUNT = 12
SIMULATED_REPETITIONS = 200
SUBJECTS_PER_IMPOSTOR = 8


@dataclass(frozen=True)
class DemoSubject:
    """One typist. `name` is None for an unenrolled impostor.

    `get_login(index)` returns the (K, 2) press and release times of that login, in ms.
    """

    name: str | None
    get_login: Callable[[int], Floats]
    # None if unlimited.
    login_count: int | None


@dataclass(frozen=True)
class DemoDataset:
    """`source` is `SIMULATED_SOURCE` or the SHA-256 digest of the data."""

    source: str
    subjects: list[DemoSubject]
    enrolment: AttemptTable

    @property
    def is_simulated(self) -> bool:
        return self.source == SIMULATED_SOURCE


def build_simulated_dataset() -> DemoDataset:
    """Return a dataset of simulated typists, whose logins are unlimited."""
    typists = simulate_typists(SIMULATED_USER_COUNT + SIMULATED_IMPOSTOR_COUNT)
    enrolled = typists[:SIMULATED_USER_COUNT]
    enrolment = _build_table(
        np.repeat(np.array([each.name for each in enrolled], object), SIMULATED_REPETITIONS),
        np.concatenate([each.generate_attempts(0, SIMULATED_REPETITIONS) for each in enrolled]),
        np.tile(np.arange(SIMULATED_REPETITIONS) // SITTING_SIZE + 1, len(enrolled)),
    )
    subjects = [
        DemoSubject(each.name if each in enrolled else None, partial(_generate_login, each), None)
        for each in typists
    ]
    return DemoDataset(SIMULATED_SOURCE, subjects, enrolment)


def build_dataset(table: AttemptTable) -> DemoDataset:
    """Return a dataset that enrols the first half of each subject's rows in `table`.

    About one subject in `SUBJECTS_PER_IMPOSTOR`, taken from the end, is not enrolled.
    """
    ordered_rows = table.usable_in_typed_order
    names = table.user[ordered_rows].astype(np.str_)
    rows_by_name = {name: ordered_rows[rows] for name, rows in group_rows_by_label(names).items()}
    eligible_names = [
        name for name, rows in rows_by_name.items() if len(rows) >= 2 * MIN_ENROLMENT_ATTEMPTS
    ]
    if not eligible_names:
        raise InvalidInputError(
            f"The demo needs somebody with at least {2 * MIN_ENROLMENT_ATTEMPTS} usable rows: "
            "half to enrol, and half to log in with."
        )
    impostor_count = max(len(rows_by_name) // SUBJECTS_PER_IMPOSTOR, len(rows_by_name) > 2)
    enrolled = set(eligible_names[: len(rows_by_name) - impostor_count])
    subjects, enrolment_rows = [], []
    for name, rows in rows_by_name.items():
        early_rows, late_rows = np.split(rows, [len(rows) // 2])
        # An impostor's early rows come last, as unpractised typing overstates detection.
        logins = table.keys_ms[late_rows if name in enrolled else np.r_[late_rows, early_rows]]
        subjects.append(
            DemoSubject(name if name in enrolled else None, logins.__getitem__, len(logins))
        )
        enrolment_rows += [early_rows] * (name in enrolled)
    rows = np.concatenate(enrolment_rows)
    digest = hashlib.sha256(ascii(names.tolist()).encode())
    digest.update(table.keys_ms[ordered_rows].tobytes())
    enrolment = _build_table(table.user[rows], table.keys_ms[rows], table.sitting[rows])
    return DemoDataset(digest.hexdigest(), subjects, enrolment)


def _generate_login(typist: SimulatedTypist, login_index: int) -> Floats:
    keys_ms: Floats = typist.generate_attempts(SIMULATED_REPETITIONS + login_index, 1)[0]
    return keys_ms


def _build_table(
    user: NDArray[np.object_], keys_ms: Floats, sitting: NDArray[np.int64]
) -> AttemptTable:
    usable, order = np.ones(len(user), np.bool_), np.arange(len(user))
    keys_ms = np.asarray(keys_ms, np.float64)
    return AttemptTable(user, keys_ms, usable, sitting, order, faults=(), notes=())
