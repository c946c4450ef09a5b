"""Open-set splits: enrolment and test rows, and users held out of training as impostors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from model.arrays import RowIndices
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.evaluation.errors import InsufficientDataError
from model.evaluation.options import MAX_FOLD_COUNT

MIN_TEST_ATTEMPTS = 5
MIN_USER_ATTEMPTS = MIN_ENROLMENT_ATTEMPTS + MIN_TEST_ATTEMPTS


@dataclass(frozen=True)
class Split:
    """Every person's rows, split by time. Training sees only the enrolment rows of `users`."""

    data: Enrolment
    enrolment_rows: Mapping[str, RowIndices]
    test_rows: Mapping[str, RowIndices]
    users: tuple[str, ...]
    impostors: tuple[str, ...]

    def get_rows(self, person: str) -> RowIndices:
        """Return all of the person's rows, in the order typed."""
        return np.concatenate([self.enrolment_rows[person], self.test_rows[person]])

    def can_enrol(self, person: str) -> bool:
        """Return whether the person has enough enrolment rows for a profile."""
        return len(self.enrolment_rows[person]) >= MIN_ENROLMENT_ATTEMPTS

    def get_enrolment(self, added_users: Iterable[str] = ()) -> Enrolment:
        """Return the users' enrolment rows in the data's order, then those of `added_users`."""
        rows = np.sort(concatenate_rows(self.enrolment_rows[user] for user in self.users))
        added_rows = [self.enrolment_rows[user] for user in added_users]
        return self.data.take(concatenate_rows([rows, *added_rows]))

    def make_unseen_user_split(self) -> Split:
        """Return a split whose users are every second impostor, and whose impostors the rest."""
        users = tuple(filter(self.can_enrol, self.impostors[::2]))
        return replace(self, users=users, impostors=self.impostors[1::2])

    def get_sitting_numbers(self, person: str) -> RowIndices:
        """Return the sitting of each of `get_rows(person)`, numbered consecutively from 1."""
        sitting = self.data.sitting[self.get_rows(person)]
        return np.concatenate([[True], sitting[1:] != sitting[:-1]]).cumsum()


def concatenate_rows(parts: Iterable[RowIndices]) -> RowIndices:
    """Return the concatenation of `parts`, of which there may be none."""
    return np.concatenate([np.empty(0, np.intp), *parts])


def sample_rows(max_count: int, rows: RowIndices, rng: np.random.Generator) -> RowIndices:
    """Return at most `max_count` of `rows`, sampled without replacement, in their order."""
    if len(rows) <= max_count:
        return rows
    return rows[np.sort(rng.choice(len(rows), max_count, replace=False))]


def make_folds(data: Enrolment, seed: int = 0) -> list[Split]:
    """Return up to `MAX_FOLD_COUNT` splits, each with a different group as impostors.

    Users enrol with the first half of their attempts, or with the minimum if that is more. Anyone
    with fewer than `MIN_USER_ATTEMPTS` is only an impostor. Raise `InsufficientDataError` if the
    data has no user or no impostor.
    """
    rows_by_person = data.group_rows_by_person()
    if len(rows_by_person) < 2:
        raise InsufficientDataError(
            f"An evaluation needs at least 2 people, so that one can pose as the other. "
            f"This data has {len(rows_by_person)}."
        )
    max_attempt_count = max(map(len, rows_by_person.values()))
    if max_attempt_count < MIN_USER_ATTEMPTS:
        raise InsufficientDataError(
            f"An evaluation needs somebody with at least {MIN_USER_ATTEMPTS} attempts: "
            f"{MIN_ENROLMENT_ATTEMPTS} to enrol and {MIN_TEST_ATTEMPTS} to test. "
            f"Nobody here has more than {max_attempt_count}."
        )
    enrolment_rows, test_rows = {}, {}
    for person, rows in rows_by_person.items():
        enrolment_rows[person], test_rows[person] = np.split(rows, [_get_enrolment_size(len(rows))])
    base_split = Split(data, enrolment_rows, test_rows, (), ())
    names = sorted(rows_by_person)
    shuffled = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    splits = []
    for group in range(min(MAX_FOLD_COUNT, len(names))):
        impostors = tuple(shuffled[group::MAX_FOLD_COUNT])
        users = [name for name in names if name not in impostors and base_split.can_enrol(name)]
        if users:
            splits.append(replace(base_split, users=tuple(users), impostors=impostors))
    return splits


def _get_enrolment_size(attempt_count: int) -> int:
    half = attempt_count // 2
    return max(half, MIN_ENROLMENT_ATTEMPTS) if attempt_count >= MIN_USER_ATTEMPTS else half
