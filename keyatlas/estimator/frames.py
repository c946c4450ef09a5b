"""Conversion between pandas DataFrames and the file reader's tables."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from capture.files import reader
from capture.files.numbers import DecimalMark
from capture.files.table import RowFault
from capture.files.units import TimeUnit

type PathLike = str | os.PathLike[str]


def read_attempts(
    *paths: PathLike,
    unit: TimeUnit | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
    user_column: str | None = None,
    user: str | None = None,
) -> pd.DataFrame:
    """Return the attempts in the files or directories `paths`, one row each, in file order.

    The columns are `user`, `sitting`, `repetition` (the attempt's number among its user's, from 1),
    then `press_1_ms`, `release_1_ms` and so on. Invalid attempts are omitted with a warning. The
    keyword options are those of `keyatlas import`. Raise `UnreadableFileError` for a bad file.
    """
    table = reader.read_attempts(
        [Path(path) for path in paths],
        unit=unit,
        decimal=decimal,
        encoding=encoding,
        user_column=user_column,
        user=user,
    )
    warn_about_faults(table.faults, "omitted")
    rows = table.usable_in_typed_order
    labels = pd.DataFrame({"user": table.user[rows], "sitting": table.sitting[rows]}, index=rows)
    labels["repetition"] = labels.groupby("user").cumcount() + 1
    columns = [
        f"{edge}_{key}_ms" for key in range(1, table.key_count + 1) for edge in ("press", "release")
    ]
    times = pd.DataFrame(table.keys_ms[rows].reshape(len(rows), -1), index=rows, columns=columns)
    return labels.join(times).sort_index().reset_index(drop=True)


def warn_about_faults(faults: Sequence[RowFault], consequence: str) -> None:
    """Issue one warning with the number of `faults`, their `consequence` and the first of them."""
    if faults:
        warnings.warn(
            f"Invalid attempts {consequence}: {len(faults):,}. The first: {faults[0]}",
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
