"""Check that a table with one row per key holds attempts at a single text."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capture.files.errors import UnreadableFileError
from capture.files.header import KEY_NAMES, find_columns
from capture.files.key_labels import KeyCharacters, decode_keys
from capture.files.sheet import Sheet
from capture.timings import MIN_KEYS

# A key sequence is a second text, not a typo, if it is this frequent relative to the commonest.
_MIN_SECOND_TEXT_RATIO = 0.5
_MIN_SECOND_TEXT_ATTEMPTS = 3


def identify_text(sheet: Sheet, rows: NDArray[np.intp]) -> tuple[KeyCharacters, NDArray[np.bool_]]:
    """Return the commonest key sequence, and an (n,) mask of the attempts that have another.

    `rows` is (n, K): the sheet row of each key. Messages never quote keys, which may be a secret.
    """
    key_columns = find_columns(KEY_NAMES, sheet.header)
    if not key_columns:
        return (None,) * rows.shape[1], np.zeros(len(rows), dtype=bool)
    sequences = list(map(tuple, sheet.get_text(key_columns[0])[rows].tolist()))
    decoded = {labels: decode_keys(labels) for labels in set(sequences)}
    texts = [decoded[labels] for labels in sequences]
    (majority_text, count), *others = Counter(texts).most_common(2)
    for other, other_count in others:
        if other_count >= max(_MIN_SECOND_TEXT_ATTEMPTS, _MIN_SECOND_TEXT_RATIO * count):
            first, second = (
                sheet.lines[rows[texts.index(t)].min()] for t in (majority_text, other)
            )
            raise UnreadableFileError(
                f"{sheet.name}: the file holds more than one text: {count:,} attempts have the "
                f"keys at line {first}, and {other_count:,} those at line {second}. Keep only the "
                "rows of one password."
            )
    return majority_text, np.array([text != majority_text for text in texts])


def require_undivided_attempts(
    sheet: Sheet, attempt: NDArray[np.int64], timing_indices: Collection[int]
) -> None:
    """Raise `UnreadableFile` if another column splits most attempts into several whole ones.

    `attempt` is each row's attempt number. Such a column, `text_id` for example, shows that
    unrelated rows share a user, sitting and repetition.
    """
    if np.median(np.bincount(attempt)) < 2 * MIN_KEYS:
        return
    order = np.argsort(attempt, kind="stable")
    starts_attempt = np.diff(attempt[order], prepend=-1) != 0
    skipped = {*timing_indices, *find_columns(KEY_NAMES, sheet.header)}
    for column in sorted(set(range(len(sheet.header))) - skipped):
        codes = pd.factorize(sheet.get_text(column))[0][order]
        run_starts = np.flatnonzero(starts_attempt | (np.diff(codes, prepend=-1) != 0))
        run_lengths = np.diff(run_starts, append=len(order))
        is_split = len(run_starts) > 1.5 * starts_attempt.sum()
        if is_split and np.quantile(run_lengths, 0.1) >= MIN_KEYS:
            raise UnreadableFileError(
                f"{sheet.name}: the file holds more than one text or series of attempts, told "
                f"apart by the column {sheet.header[column]}. Keep only the rows of one password, "
                "and give each of its attempts a sitting or repetition number of its own."
            )
