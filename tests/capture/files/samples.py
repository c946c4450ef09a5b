"""The same twelve simulated attempts in each shape that the reader takes."""

import numpy as np
import pandas as pd

from capture.files.reader import read_attempts
from capture.simulation import simulate_typists

KEYS = ["period", "s", "Shift.r", "at", "five", "o", "Return"]
USERS = ["007"] * 4 + ["NA"] * 4 + ["José Díaz"] * 4
SITTINGS = [1, 1, 2, 2] * 3
REPETITIONS = [1, 2, 1, 2] * 3
KEYS_MS = np.concatenate(
    [typist.generate_attempts(0, 4) for typist in simulate_typists(3, len(KEYS))]
)
PRESS, RELEASE = KEYS_MS[..., 0], KEYS_MS[..., 1]


def _build_frame(names, columns):
    labels = zip(names, (USERS, SITTINGS, REPETITIONS), strict=True)
    return pd.concat([pd.Series(cells, name=name) for name, cells in (*labels, *columns)], axis=1)


def _iter_interval_columns(keys, hold_name, gaps, ms_per_unit):
    for index, key in enumerate(keys):
        yield hold_name.format(key), ((RELEASE - PRESS)[:, index] / ms_per_unit).round(4)
        for following in keys[index + 1 : index + 2]:
            for label, (start, end) in gaps.items():
                gap = (end[:, index + 1] - start[:, index]) / ms_per_unit
                yield f"{label}.{key}.{following}", gap.round(4)


def build_cmu_frame(keys=KEYS, ms_per_unit=1000):
    gaps = {"DD": (PRESS, PRESS), "UD": (RELEASE, PRESS)}
    return _build_frame(
        ["subject", "sessionIndex", "rep"], _iter_interval_columns(keys, "H.{0}", gaps, ms_per_unit)
    )


def build_down_up_frame(gaps):
    columns = _iter_interval_columns("vkkeukb", "DU.{0}.{0}", gaps, 1000)
    return _build_frame(["participant", "session", "repetition"], columns)


def build_keyrecs_frame():
    return build_down_up_frame(
        {
            "DD": (RELEASE, RELEASE),
            "DU": (RELEASE, PRESS),
            "UD": (PRESS, RELEASE),
            "UU": (PRESS, PRESS),
        }
    ).assign(**{"total time": 1.5})


def build_attempt_rows(name="{moment}_{key}_ms", origin=0.0, ms_per_unit=1):
    columns = [
        (
            name.format(moment=moment, key=index + 1),
            (origin + times[:, index] / ms_per_unit).round(4),
        )
        for index in range(len(KEYS))
        for moment, times in (("press", PRESS), ("release", RELEASE))
    ]
    return _build_frame(["user", "sitting", "attempt"], columns)


def build_key_rows():
    labels = _build_frame(["user", "session", "attempt"], [])
    rows = labels.loc[labels.index.repeat(len(KEYS))].reset_index(drop=True)
    return rows.assign(key=KEYS * len(USERS), press=PRESS.ravel(), release=RELEASE.ravel())


def drop_columns(frame, prefix):
    return frame.loc[:, ~frame.columns.str.startswith(prefix)]


def to_csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def read_content(directory, content, **options):
    """Read a frame, text or bytes as the file `typing.csv`."""
    content = to_csv(content) if isinstance(content, pd.DataFrame) else content
    path = directory / "typing.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_attempts([path], **options)


def assert_matches_sample(table):
    assert table.faults == ()
    assert table.user.tolist() == USERS
    assert table.keys_ms.tobytes() == KEYS_MS.tobytes()
    assert table.usable.all()
    assert table.sitting.tolist() == SITTINGS
    assert table.typed_order.tolist() == list(range(len(USERS)))
