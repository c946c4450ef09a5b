"""Validate an attempt's timings, whether they come from a keyboard, the API or a file."""

import math
from collections.abc import Sequence

MIN_KEYS = 6
MAX_KEYS = 65  # 64 characters and a closing Return
MAX_INTERVAL_MS = 120_000.0

_LIMIT_DESCRIPTION = f"the limit of {MAX_INTERVAL_MS / 1000:g} s"


def find_timing_error(keys_ms: Sequence[Sequence[float]]) -> str | None:
    """Return a message for the first invalid value in (K, 2) press and release times, or None.

    Times may have any origin. Overlapping keys occur in normal typing and equal times with coarse
    clocks, so both are valid. The caller validates the key count.
    """
    previous_press_ms = None
    for key, pair in enumerate(keys_ms, start=1):
        if len(pair) != 2:
            return f"Key {key} needs two times, a press and a release, but has {len(pair)}."
        press_ms, release_ms = pair
        if not math.isfinite(press_ms):
            return f"The press time of key {key} is missing or not a finite number."
        if previous_press_ms is not None:
            if press_ms < previous_press_ms:
                return f"Key {key} is pressed before key {key - 1}."
            if press_ms - previous_press_ms > MAX_INTERVAL_MS:
                return f"The gap between keys {key - 1} and {key} is past {_LIMIT_DESCRIPTION}."
        if not math.isfinite(release_ms):
            return f"The release time of key {key} is missing or not a finite number."
        if release_ms < press_ms:
            return f"Key {key} is released before it is pressed."
        if release_ms - press_ms > MAX_INTERVAL_MS:
            return f"The hold of key {key} is past {_LIMIT_DESCRIPTION}."
        previous_press_ms = press_ms
    return None
