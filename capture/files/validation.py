"""Convert raw attempts to milliseconds, and find the invalid ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError
from capture.files.raw_attempts import RawAttempts
from capture.files.sheet import Sheet
from capture.files.table import RowFault
from capture.files.units import MS_PER_UNIT, UNIT_NAMES, UnitChoice
from capture.timings import MAX_INTERVAL_MS, find_timing_error

_DECIMALS = 3
# A cross-check combines up to four values, each rounded to the file's clock resolution.
_ROUNDING_STEPS = 2.001
_FINE_STEP_MS, _COARSE_STEP_MS = 1.0, 10.0
# If a larger fraction of rows fails a cross-check, the columns are wrong and the file is rejected.
_MAX_INCONSISTENT_FRACTION = 0.1


@dataclass(frozen=True)
class ValidatedAttempts:
    keys_ms: NDArray[np.float64]
    """(n, K, 2), NaN for an attempt with a fault."""
    faults: dict[int, RowFault]


def validate_attempts(
    sheet: Sheet, raw_attempts: RawAttempts, unit_choice: UnitChoice, has_user: NDArray[np.bool_]
) -> ValidatedAttempts:
    """Return the timings in ms, and a fault for each invalid attempt. `has_user` is (n,).

    Raise `UnreadableFileError` if too many attempts fail a cross-check.
    """
    scale = MS_PER_UNIT[unit_choice.unit]
    keys_ms = (raw_attempts.keys * scale).round(_DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
    faults = dict(raw_attempts.faults)

    def add_faults(attempts: NDArray[np.bool_], message: str) -> None:
        for attempt in np.flatnonzero(attempts).tolist():
            faults.setdefault(attempt, (raw_attempts.rows[attempt].min(), message))

    add_faults(~has_user, "The row names no user.")
    add_faults(
        unit_choice.in_other_unit,
        f"These times are not in {UNIT_NAMES[unit_choice.unit]} as the rest are.",
    )
    is_suspect = _find_suspect_keys(keys_ms)
    for attempt in np.flatnonzero(is_suspect.any(axis=1)).tolist():
        if attempt not in faults and (message := find_timing_error(keys_ms[attempt].tolist())):
            faults[attempt] = raw_attempts.rows[attempt, is_suspect[attempt].argmax()], message

    is_valid = np.ones(len(keys_ms), dtype=bool)
    is_valid[list(faults)] = False
    tolerance_ms = (
        _ROUNDING_STEPS * _estimate_clock_step_ms(keys_ms[is_valid])
        if raw_attempts.cross_checks
        else 0
    )
    for check in raw_attempts.cross_checks:
        is_inconsistent = is_valid & (np.abs(check.error) * scale > tolerance_ms)
        if is_inconsistent.sum() > max(1, _MAX_INCONSISTENT_FRACTION * is_valid.sum()):
            raise UnreadableFileError(
                f"{sheet.name}: columns contradict each other. {check.equation} in "
                f"{is_inconsistent.sum():,} of {is_valid.sum():,} rows, first on line "
                f"{sheet.lines[is_inconsistent.argmax()]}. Correct them, or remove the kind of "
                "column that is wrong."
            )
        add_faults(is_inconsistent, f"Columns contradict each other: {check.equation}.")

    keys_ms[list(faults)] = np.nan
    return ValidatedAttempts(
        keys_ms,
        {
            attempt: RowFault(sheet.name, int(sheet.lines[row]), message)
            for attempt, (row, message) in sorted(faults.items())
        },
    )


def _find_suspect_keys(keys_ms: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return an (n, K) mask of out-of-range keys, as a prefilter for `find_timing_error`."""
    presses = keys_ms[..., 0]
    holds, gaps = keys_ms[..., 1] - presses, np.diff(presses, prepend=0)
    return ~((np.minimum(holds, gaps) >= 0) & (np.maximum(holds, gaps) <= MAX_INTERVAL_MS))


def _estimate_clock_step_ms(keys_ms: NDArray[np.float64]) -> float:
    steps = keys_ms / _COARSE_STEP_MS
    return _COARSE_STEP_MS if np.array_equal(steps, steps.round()) else _FINE_STEP_MS
