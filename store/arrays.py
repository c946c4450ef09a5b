"""The binary encoding of timings, and conversion of Arrow columns to NumPy arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

TIME_DTYPE = np.dtype("<f8")
BYTES_PER_KEY = 2 * TIME_DTYPE.itemsize


def pack_timings(keys_ms: ArrayLike) -> bytes:
    """Encode one attempt's (K, 2) press and release times for the `timings` column."""
    return np.asarray(keys_ms, TIME_DTYPE).tobytes()


def unpack_timings(timings: bytes) -> NDArray[np.float64]:
    """Decode a `timings` value to (K, 2) press and release times in ms."""
    return np.frombuffer(timings, TIME_DTYPE).reshape(-1, 2)


def unpack_timings_column(column: Any) -> NDArray[np.float64]:
    """Decode and concatenate an Arrow column of `timings` to shape (total keys, 2)."""
    return unpack_timings(b"".join(column.to_pylist()))


def read_sorted_by_seq(reader: Any, key_count: int) -> tuple[Any, NDArray[np.float64]]:
    """Return the scalar columns as an Arrow table, and `timings` as (n, key_count, 2) in ms.

    `reader` is from `Cursor.fetch_columns`. Longer attempts are truncated, and a missing closing
    Return is NaN. Rows are sorted by `seq` here, as DuckDB needs several times their size for it.
    """
    scalar_tables, timings = [reader.schema.empty_table().drop_columns("timings")], []
    for batch in reader:
        scalar_tables.append(pa.table(batch).drop_columns("timings"))
        column = _resize_timings(batch["timings"], key_count)
        timings.append(unpack_timings_column(column).reshape(len(batch), key_count, 2))
    table = pa.concat_tables(scalar_tables)
    order = np.argsort(np.array(table["seq"], np.int64))
    ranks, end = np.argsort(order), len(order)
    keys_ms = np.empty((end, key_count, 2))
    while timings:
        chunk = timings.pop()
        keys_ms[ranks[end - len(chunk) : end]] = chunk
        end -= len(chunk)
    return table.take(order), keys_ms


def _resize_timings(column: Any, key_count: int) -> Any:
    padding, separator = (
        pa.scalar(value, column.type) for value in (pack_timings([np.nan, np.nan]), b"")
    )
    padded = pc.binary_join_element_wise(column, padding, separator)
    return pc.binary_slice(padded, 0, key_count * BYTES_PER_KEY)


def to_string_array(column: Any) -> NDArray[np.str_]:
    """Convert an Arrow string column with few distinct values to a NumPy array."""
    values = pc.unique(column)
    return np.array(values.to_pylist(), dtype=np.str_)[
        np.array(pc.index_in(column, values), np.intp)
    ]
