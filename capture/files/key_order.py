"""Sort timing columns into typing order, which a spreadsheet may have changed."""

import re
from itertools import pairwise

from capture.files.errors import UnreadableFileError
from capture.files.header import TimingColumn

TimingColumns = list[TimingColumn]


def sort_by_key_number(columns: TimingColumns) -> TimingColumns:
    """Return `columns` sorted by the numbers in their labels if consecutive, else unchanged."""
    matches = [re.search(r"\d{1,4}", column.key) for column in columns]
    by_number = {
        int(match[0]): column for match, column in zip(matches, columns, strict=True) if match
    }
    if len(by_number) == len(columns) and max(by_number) - min(by_number) == len(columns) - 1:
        return [by_number[number] for number in sorted(by_number)]
    return columns


def align_columns_by_key(
    presses: TimingColumns, releases: TimingColumns
) -> tuple[TimingColumns, TimingColumns]:
    """Return both lists in typing order, paired by key label or else by number."""
    presses = sort_by_key_number(presses)
    release_by_key = {column.key: column for column in releases}
    if sorted(release_by_key) == sorted(column.key for column in presses):
        return presses, [release_by_key[column.key] for column in presses]
    return presses, sort_by_key_number(releases)


def sort_by_digraph_chain(
    file: str, holds: TimingColumns, gaps: TimingColumns
) -> tuple[TimingColumns, TimingColumns]:
    """Return K holds and K - 1 gaps, sorted so that each gap (DD.a.b) joins adjacent holds."""
    keys, gap_labels = get_key_labels(holds), get_key_labels(gaps)
    pairs = {a + separator + b: (a, b) for a in keys for b in keys for separator in "._- "}
    digraphs = [pairs.get(gap_label) for gap_label in gap_labels]
    if digraphs == list(pairwise(keys)):
        return holds, gaps
    if not all(digraphs):  # The gaps are not named after the keys.
        return sort_by_key_number(holds), sort_by_key_number(gaps)

    successors = {
        digraph[0]: (digraph[1], gap)
        for digraph, gap in zip(digraphs, gaps, strict=True)
        if digraph
    }
    order = sorted(set(keys) - {key for key, _ in successors.values()})[:1]
    ordered_gaps = []
    while order and order[-1] in successors:
        key, gap = successors.pop(order[-1])
        order.append(key)
        ordered_gaps.append(gap)
    if len(set(order)) != len(holds):
        raise UnreadableFileError(
            f"{file}: the names of the columns {gaps[0].name} to {gaps[-1].name} do not lead from "
            "each key to the next. Put the columns in the order typed."
        )
    return [holds[keys.index(key)] for key in order], ordered_gaps


def get_key_labels(columns: TimingColumns) -> list[str]:
    """Return the key labels, without the `.1` that pandas and R add to a repeated column name."""
    keys: list[str] = []
    for column in columns:
        base_label = re.sub(r"\.\d+$", "", column.key)
        keys.append(base_label if base_label in keys else column.key)
    return keys
