"""The simulated typists of the tests: enrolled users and impostors."""

import csv
import uuid

import numpy as np

from capture.simulation import SITTING_SIZE, simulate_typists

ENROLLED_COUNT = 6
REPETITIONS = 200
_TYPISTS = simulate_typists(ENROLLED_COUNT + 6)
ENROLLED, IMPOSTORS = _TYPISTS[:ENROLLED_COUNT], _TYPISTS[ENROLLED_COUNT:]


def write_attempts(path, typists=ENROLLED, first=0, count=REPETITIONS, names=None):
    """Write a CSV file for `import` or `score`. `names` replaces the typists' own."""
    keys = range(1, typists[0].median_ms.shape[1] + 1)
    times = [f"{edge}_{key}_ms" for key in keys for edge in ("press", "release")]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["user", "sitting", *times])
        for typist, name in zip(typists, names or [each.name for each in typists], strict=True):
            for repetition, keys_ms in enumerate(
                typist.generate_attempts(first, count), start=first
            ):
                writer.writerow([name, repetition // SITTING_SIZE + 1, *keys_ms.ravel()])
    return path


def build_login_body(typist, repetition=0, **fields):
    """Return the body of a login after enrolment. Pass `user=` to claim another identity."""
    [keys_ms] = typist.generate_attempts(REPETITIONS + repetition, 1)
    return {"id": uuid.uuid4().hex, "user": typist.name, "keys": keys_ms.tolist(), **fields}


def build_typical_body(typist, repetition=0, **fields):
    """Return a login body with the median timings of three attempts, for a stable verdict."""
    keys_ms = typist.generate_attempts(REPETITIONS + 3 * repetition, 3)
    holds_ms = np.median(keys_ms[..., 1] - keys_ms[..., 0], axis=0)
    presses_ms = np.cumsum([0, *np.median(np.diff(keys_ms[..., 0]), axis=0)])
    keys = np.c_[presses_ms, presses_ms + holds_ms].round(1).tolist()
    return build_login_body(typist, **{"keys": keys, **fields})
