"""Rejects scripted and copied rows of an import, as live enrolment does."""

from collections.abc import Collection, Mapping

import numpy as np

from capture.files.table import AttemptTable
from keyatlas.core.config_snapshot import ConfigSnapshot
from model.spoofing import detect_scripted_attempts
from store.arrays import pack_timings

_SCRIPTED_MESSAGE = "The keys are too fast or too even to have been typed by hand."


def pack_usable_timings(table: AttemptTable) -> dict[int, bytes]:
    """Return each usable row's timings as they are stored, by row index, in file order."""
    return {row: pack_timings(table.keys_ms[row]) for row in np.flatnonzero(table.usable).tolist()}


def screen_attempts(
    table: AttemptTable,
    timings_by_row: Mapping[int, bytes],
    enrolled_owners: Mapping[bytes, Collection[str]],
    config: ConfigSnapshot | None,
) -> dict[int, str]:
    """Return why each scripted or copied row is rejected, by row index, in file order.

    `enrolled_owners` has the ids of the users whose profiles hold those timings. Timings that no
    profile holds belong to the first user who has them in the file. `config` is None
    outside a deployment, where `enrolled_owners` is empty.
    """
    users = {name: config.find_user(name) if config else None for name in set(table.user)}
    identities = {name: user.id if user else name for name, user in users.items()}
    is_scripted = detect_scripted_attempts(table.keys_ms[table.usable])
    first_rows: dict[bytes, int] = {}
    rejected = {}
    for (row, timings), row_is_scripted in zip(timings_by_row.items(), is_scripted, strict=True):
        identity, first_row = identities[table.user[row]], first_rows.setdefault(timings, row)
        if row_is_scripted:
            rejected[row] = _SCRIPTED_MESSAGE
        elif config and (owners := enrolled_owners.get(timings)):
            if identity not in owners:
                owner = config.names.get(min(owners), "another user")
                rejected[row] = f"The times are a copy of an attempt enrolled for {owner}."
        elif identities[table.user[first_row]] != identity:
            rejected[row] = f"The times are a copy of an earlier row of {table.user[first_row]}."
    return rejected
