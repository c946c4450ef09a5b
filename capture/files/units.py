"""Detect whether a file's times are in seconds or milliseconds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError

TimeUnit = Literal["s", "ms"]

MS_PER_UNIT: dict[TimeUnit, float] = {"s": 1000.0, "ms": 1.0}
UNIT_NAMES: dict[TimeUnit, str] = {"s": "seconds", "ms": "milliseconds"}

# A typical hold lasts about 0.1 s. A median between these ranges is implausible in either unit.
_PLAUSIBLE_HOLD_RANGE: dict[TimeUnit, tuple[float, float]] = {
    "s": (0.0005, 0.8),
    "ms": (8.0, 3000.0),
}
_PLAUSIBLE_GAP_TO_HOLD_RANGE = (0.01, 500.0)
_UNIT_ADVICE = "Give --unit s or --unit ms."


@dataclass(frozen=True)
class UnitChoice:
    unit: TimeUnit
    note: str
    in_other_unit: NDArray[np.bool_]
    """(n,) attempts that fit the other unit, as when two files were pasted together."""


def choose_unit(
    file: str,
    keys: NDArray[np.float64],
    requested_unit: TimeUnit | None,
    header_unit: TimeUnit | None,
) -> UnitChoice:
    """Return the unit of (n, K, 2) `keys`: `requested_unit`, else `header_unit`, else inferred.

    Raise `UnreadableFileError` if the median hold contradicts the header or fits neither unit.
    """
    holds, gaps = keys[..., 1] - keys[..., 0], np.diff(keys[..., 0])
    median_hold, median_gap = _compute_positive_median(holds), _compute_positive_median(gaps)
    inferred_unit = next(
        (unit for unit in MS_PER_UNIT if _is_plausible_hold(np.array(median_hold), unit)), None
    )
    empty_mask = np.zeros(len(keys), dtype=bool)

    if requested_unit:
        caveat = (
            f", though the holds look like {UNIT_NAMES[inferred_unit]}" if inferred_unit else ""
        )
        return UnitChoice(
            requested_unit,
            _format_note(requested_unit, "as asked" + caveat * (inferred_unit != requested_unit)),
            empty_mask,
        )
    if header_unit:
        if inferred_unit and inferred_unit != header_unit:
            raise UnreadableFileError(
                f"{file}: the header says {UNIT_NAMES[header_unit]}, but a typical hold of "
                f"{median_hold:g} looks like {UNIT_NAMES[inferred_unit]}. {_UNIT_ADVICE}"
            )
        return UnitChoice(header_unit, _format_note(header_unit, "as the header says"), empty_mask)
    if not inferred_unit:
        raise UnreadableFileError(
            f"{file}: a typical key is held for {median_hold:g}, which is implausible both in "
            f"seconds and in milliseconds. {_UNIT_ADVICE} Convert any other unit first."
        )
    if (
        median_gap
        and not _PLAUSIBLE_GAP_TO_HOLD_RANGE[0]
        <= median_gap / median_hold
        <= _PLAUSIBLE_GAP_TO_HOLD_RANGE[1]
    ):
        raise UnreadableFileError(
            f"{file}: holds (typically {median_hold:g}) and gaps (typically {median_gap:g}) "
            "seem to be in different units. Convert one of them. If they do share a unit: "
            f"{_UNIT_ADVICE}"
        )
    other_unit: TimeUnit = "ms" if inferred_unit == "s" else "s"
    note = _format_note(inferred_unit, "going by how long keys are held")
    return UnitChoice(
        inferred_unit, note, np.asarray(_is_plausible_hold(holds, other_unit).all(axis=1))
    )


def _compute_positive_median(intervals: NDArray[np.float64]) -> float:
    positive = intervals[intervals > 0]
    return float(np.median(positive)) if positive.size else 0.0


def _is_plausible_hold(holds: NDArray[np.float64], unit: TimeUnit) -> NDArray[np.bool_]:
    min_hold, max_hold = _PLAUSIBLE_HOLD_RANGE[unit]
    return (holds >= min_hold) & (holds <= max_hold)


def _format_note(unit: TimeUnit, reason: str) -> str:
    return f"Times read as {UNIT_NAMES[unit]}, {reason}."
