"""Frozen dataclasses as table rows: each field is the column of the same name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from store.database import Cursor

STREAM_ROWS = 10_000
INITIAL_SCAN_WINDOW = 20_000


@dataclass(frozen=True)
class Row:
    """The base class of table rows. Field names are column names and inputs to audit digests."""

    TABLE: ClassVar[str]


def get_columns(row_type: type[Row]) -> tuple[str, ...]:
    """Return the column names of `row_type`, in field order."""
    return row_type.__match_args__


def select[AnyRow: Row](
    cursor: Cursor, row_type: type[AnyRow], clause: str = "", parameters: Sequence[Any] = ()
) -> list[AnyRow]:
    """Return the rows of `row_type` that the SQL `clause` selects."""
    query = f"SELECT {', '.join(get_columns(row_type))} FROM {row_type.TABLE} {clause}"
    return [row_type(*values) for values in cursor.execute(query, parameters).fetchall()]


def select_one[AnyRow: Row](
    cursor: Cursor, row_type: type[AnyRow], clause: str, parameters: Sequence[Any] = ()
) -> AnyRow | None:
    """Return the first row that the SQL `clause` selects, or None."""
    return next(iter(select(cursor, row_type, f"{clause} LIMIT 1", parameters)), None)


def build_conjunction(conditions: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Return the conditions joined by AND, and their parameters.

    Each key is SQL with one placeholder. It is omitted if its value is None.
    """
    active = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(active) or "true", list(active.values())


def build_membership_test(array_column: str, constant: str) -> str:
    """Return SQL for whether `array_column` contains `constant`, which must not be user input."""
    return f"(array_position({array_column}, '{constant}') IS NOT NULL)"


def select_latest[AnyRow: Row](
    cursor: Cursor,
    row_type: type[AnyRow],
    conditions: Mapping[str, Any],
    limit: int,
    before_seq: int | None = None,
) -> list[AnyRow]:
    """Return up to `limit` rows, newest first. See `build_conjunction` for `conditions`."""
    end = fetch_scalar(cursor, f"SELECT coalesce(max(seq), 0) + 1 FROM {row_type.TABLE}")
    before_seq = end if before_seq is None else min(end, before_seq)
    # Selecting the seqs first and then the rows is many times faster than one query.
    seqs = find_latest_seqs(cursor, row_type.TABLE, conditions, limit, before_seq)
    return select(cursor, row_type, "WHERE seq IN ? ORDER BY seq DESC", [seqs]) if seqs else []


def find_latest_seqs(
    cursor: Cursor, tables: str, conditions: Mapping[str, Any], limit: int, before_seq: int
) -> list[int]:
    """Return up to `limit` matching seqs before `before_seq`, newest first.

    It scans backwards in exponentially growing windows, so a typical search reads few rows.
    """
    where, parameters = build_conjunction(conditions)
    query = f"""
        SELECT seq FROM {tables} WHERE seq >= ? AND seq < ? AND {where}
        ORDER BY seq DESC LIMIT {limit:d}
    """
    seqs: list[int] = []
    window = INITIAL_SCAN_WINDOW
    while before_seq > 0 and len(seqs) < limit:
        result = cursor.execute(query, [before_seq - window, before_seq, *parameters])
        seqs += [seq for (seq,) in result.fetchall()]
        before_seq, window = before_seq - window, window * 8
    return seqs[:limit]


def stream_rows[AnyRow: Row](cursor: Cursor, row_type: type[AnyRow]) -> Iterator[AnyRow]:
    """Yield every row of a table in `seq` order, in bounded memory."""
    next_seq_query = f"SELECT min(seq) FROM {row_type.TABLE} WHERE seq > ?"
    first = fetch_scalar(cursor, f"SELECT min(seq) FROM {row_type.TABLE}")
    while first is not None:
        # Unlike LIMIT, a range does not scan the rest of the table.
        last = first + STREAM_ROWS - 1
        yield from select(cursor, row_type, "WHERE seq BETWEEN ? AND ? ORDER BY seq", [first, last])
        first = fetch_scalar(cursor, next_seq_query, [last])


def fetch_scalar(cursor: Cursor, query: str, parameters: Sequence[Any] = ()) -> Any:
    """Return the value of a query that yields one row and one column."""
    [(value,)] = cursor.execute(query, parameters).fetchall()
    return value


def insert(cursor: Cursor, rows: Sequence[Row]) -> None:
    """Insert rows of one type."""
    if rows:
        values = (tuple(vars(row).values()) for row in rows)
        cursor.insert_rows(rows[0].TABLE, get_columns(type(rows[0])), values)


def upsert(cursor: Cursor, row: Row, key: str = "id") -> None:
    """Insert `row`, or overwrite the stored row with the same value in the primary `key`."""
    values = vars(row)
    assignments = ", ".join(f"{name} = excluded.{name}" for name in values if name != key)
    statement = f"""
        INSERT INTO {row.TABLE} ({", ".join(values)}) VALUES ({", ".join("?" * len(values))})
        ON CONFLICT ({key}) DO UPDATE SET {assignments}
    """
    cursor.execute(statement, list(values.values()))


def update(cursor: Cursor, row: Row) -> None:
    """Overwrite the stored row that has the same `id`."""
    values = dict(vars(row))
    row_id = values.pop("id")
    assignments = ", ".join(f"{name} = ?" for name in values)
    cursor.execute(f"UPDATE {row.TABLE} SET {assignments} WHERE id = ?", [*values.values(), row_id])


def get_last_seq(cursor: Cursor, row_type: type[Row]) -> int:
    """Return the highest `seq` that the table has ever held, or 0."""
    query = f"""
        SELECT coalesce(greatest(
            (SELECT max(seq) FROM {row_type.TABLE}), (SELECT last_seq FROM counters WHERE name = ?)
        ), 0)"""
    return int(fetch_scalar(cursor, query, [row_type.TABLE]))


def delete_preserving_sequence(
    cursor: Cursor, row_type: type[Row], condition: str, parameters: Sequence[Any]
) -> int:
    """Delete the rows that match `condition`, and return their count. No `seq` is reused."""
    table = row_type.TABLE
    statement = """
        INSERT INTO counters VALUES (?, ?)
        ON CONFLICT (name) DO UPDATE SET last_seq = excluded.last_seq
    """
    cursor.execute(statement, [table, get_last_seq(cursor, row_type)])
    return cursor.modify_rows(f"DELETE FROM {table} WHERE {condition}", parameters)
