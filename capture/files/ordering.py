"""Infer the typing order of attempts from their sitting and repetition labels."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

LabelArray = NDArray[np.object_]

_NUMBERED_LABEL = r"^(?P<prefix>\D*)(?P<number>[0-9]{1,18})(?:[.,]0+)?$"


def infer_typing_order(
    user: LabelArray, sitting_label: LabelArray, repetition_label: LabelArray
) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return (n,) sitting numbers, and (n,) indices that sort by user, sitting and repetition."""
    user_index = pd.factorize(user)[0]
    sitting, repetition = (
        _convert_labels_to_ordinals(sitting_label, user_index),
        _convert_labels_to_ordinals(repetition_label, user_index),
    )

    # If repetition labels recur within a sitting, as with one file per day, use file order.
    rows = pd.DataFrame({"user": user_index, "sitting": sitting, "label": repetition_label})
    is_repeated = rows.duplicated() & (repetition_label != "")
    repetition[is_repeated.groupby([user_index, sitting]).transform("any").to_numpy()] = 0
    return sitting, np.lexsort((repetition, sitting, user_index))


def _convert_labels_to_ordinals(
    labels: LabelArray, user_index: NDArray[np.intp]
) -> NDArray[np.int64]:
    """Return (n,) numbers for `labels`: `3` and `day3` become 3.

    ISO dates are ranked from 1 by time, and other labels by first appearance. An empty cell, or a
    word among numbers, takes the value of the user's previous row.
    """
    codes, unique_labels = pd.factorize(labels)
    text = pd.Series(unique_labels, dtype=str).replace(["", "NA", "nan", "NaN"], None)
    is_labelled = text.notna()
    parts = text.str.extract(_NUMBERED_LABEL)
    numbered_count = parts["number"].notna().to_numpy()[codes].sum()
    if (
        2 * numbered_count >= is_labelled.to_numpy()[codes].sum()
        and parts["prefix"].str.lower().nunique() <= 1
    ):
        numbers = parts["number"].astype("Int64").take(codes).reset_index(drop=True)
    else:
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if dates.notna().equals(is_labelled):
            rank = dates.rank().take(codes).reset_index(drop=True)
        else:
            first_row = (
                pd.Series(np.arange(len(codes))).groupby([user_index, codes]).transform("min")
            )
            rank = first_row.where(is_labelled.to_numpy()[codes])
        numbers = rank.groupby(user_index).rank(method="dense").astype("Int64")
    return np.array(numbers.groupby(user_index).ffill().fillna(1), dtype=np.int64)
