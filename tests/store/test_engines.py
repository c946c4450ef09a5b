"""The `Database` interface, on both engines."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import pytest

from store.arrays import pack_timings
from store.attempts import Attempt, Decision, Purpose, get_seqs_by_digest, load_leading_timings
from store.engines.duckdb import DuckDbDatabase
from store.engines.postgres import PostgresDatabase
from store.heartbeats import Heartbeat
from store.rows import delete_preserving_sequence, get_last_seq, insert, select, upsert

NOW = datetime(2027, 1, 2, 3, 4, 5, 678901, UTC)
AWKWARD_TEXT = "Žydrūnas\t\\N 'x' \"y\" {z}, %s $1 ? 😀"

pytestmark = pytest.mark.parametrize(
    "engine", ["duckdb", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def database(engine, request, tmp_path):
    if engine == "postgres":
        opened = PostgresDatabase(request.getfixturevalue("postgres").create_database())
    else:
        opened = DuckDbDatabase(tmp_path / "keyatlas.duckdb")
    with closing(opened):
        yield opened


def build_attempt(seq, key_count=3):
    timings = pack_timings([[key, key + 0.1] for key in range(key_count)])
    return Attempt(seq, uuid4(), None, AWKWARD_TEXT, "user", Purpose.LOGIN, 1, timings, None, NOW)


def write_rows(database, *rows):
    with database.write() as cursor:
        for row in rows:
            insert(cursor, [row])


def read_rows(database, row_type):
    with database.read() as cursor:
        return select(cursor, row_type)


def test_insert_preserves_every_column_type(database):
    attempt = build_attempt(2**40)
    reasons = [AWKWARD_TEXT, "", "NULL"]
    decision = Decision(1, None, NOW, "flagged", reasons, math.pi, 0.1 + 0.2, 5e-324, -1e308)
    write_rows(database, attempt, decision)
    assert (read_rows(database, Attempt), read_rows(database, Decision)) == ([attempt], [decision])


def test_write_rolls_back_on_error(database):
    with pytest.raises(RuntimeError, match="interrupted"), database.write() as cursor:
        insert(cursor, [build_attempt(1)])
        raise RuntimeError("interrupted")
    write_rows(database, build_attempt(2))
    assert [attempt.seq for attempt in read_rows(database, Attempt)] == [2]


def test_read_keeps_one_snapshot(database):
    with database.read() as cursor, ThreadPoolExecutor(1) as pool:
        assert get_last_seq(cursor, Attempt) == 0
        pool.submit(write_rows, database, build_attempt(1)).result()
        assert get_last_seq(cursor, Attempt) == 0


def test_list_parameter_may_be_empty(database):
    write_rows(database, attempt := build_attempt(1))
    with database.read() as cursor:
        assert get_seqs_by_digest(cursor, []) == {}
        assert select(cursor, Attempt, "WHERE user_id NOT IN ?", [[]]) == [attempt]


def test_upsert_overwrites_row_with_same_key(database):
    with database.write() as cursor:
        upsert(cursor, Heartbeat("laptop", NOW, NOW))
        upsert(cursor, Heartbeat("laptop", NOW, None))
    assert read_rows(database, Heartbeat) == [Heartbeat("laptop", NOW, None)]


def test_delete_preserving_sequence_counts_rows_and_keeps_last_seq(database):
    write_rows(database, *map(build_attempt, (1, 2, 3)))
    with database.write() as cursor:
        assert delete_preserving_sequence(cursor, Attempt, "seq > ?", [1]) == 2
        assert get_last_seq(cursor, Attempt) == 3


def test_load_leading_timings_truncates_and_pads(database):
    write_rows(database, build_attempt(2, key_count=2), build_attempt(1, key_count=4))
    with database.read() as cursor:
        _, seqs, keys_ms = load_leading_timings(cursor, 1, ["user"], key_count=3)
    assert seqs.tolist() == [1, 2]
    np.testing.assert_array_equal(keys_ms[..., 0], [[0, 1, 2], [0, 1, np.nan]])


def test_export_snapshot_writes_duckdb_file(database, tmp_path):
    write_rows(database, attempt := build_attempt(1))
    database.export_snapshot(tmp_path / "snapshot.duckdb")
    with closing(DuckDbDatabase(tmp_path / "snapshot.duckdb")) as snapshot:
        assert read_rows(snapshot, Attempt) == [attempt]


def test_create_lock_is_reentrant_and_excludes_other_threads(database):
    lock = database.create_lock("training")
    with lock, lock, ThreadPoolExecutor(1) as pool:
        assert not pool.submit(lock.acquire, timeout=0.01).result()
