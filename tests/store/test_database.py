import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import duckdb
import pytest

from store.arrays import pack_timings
from store.attempts import Attempt, Purpose
from store.engines.duckdb import DuckDbDatabase
from store.rows import insert, select


@pytest.fixture
def database(tmp_path):
    with closing(DuckDbDatabase(tmp_path / "keyatlas.duckdb")) as opened:
        yield opened


def list_counter_names(database):
    with database.read() as cursor:
        return [name for name, _ in cursor.execute("SELECT * FROM counters").fetchall()]


def test_write_rolls_back_on_error(database):
    with pytest.raises(RuntimeError, match="interrupted"), database.write() as cursor:
        cursor.execute("INSERT INTO counters VALUES ('half', 1)")
        raise RuntimeError("interrupted")
    assert list_counter_names(database) == []


def build_attempt(seq):
    timings, now = (
        pack_timings([[seq + key, seq + key + 0.5] for key in range(11)]),
        datetime.now(UTC),
    )
    return Attempt(seq, uuid4(), None, None, "someone", Purpose.LOGIN, 1, timings, None, now)


def write(database, *rows):
    with database.write() as cursor:
        insert(cursor, rows)


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [({"seq": 1}, "(?i)duplicate key"), ({"received_at": "never"}, "never")],
)
def test_insert_discards_buffered_rows_after_failure(database, invalid_fields, message):
    first, last = build_attempt(1), build_attempt(4)
    write(database, first)
    with pytest.raises(duckdb.Error, match=message):
        write(database, build_attempt(2), replace(build_attempt(3), **invalid_fields))
    write(database, last)
    with database.read() as cursor:
        assert select(cursor, Attempt, "ORDER BY seq") == [first, last]


def test_write_logs_only_new_rows(database):
    log = database.path.with_suffix(".duckdb.wal")
    write(database, *map(build_attempt, range(1, 500)))
    before = log.stat().st_size
    write(database, build_attempt(500))
    assert 0 < log.stat().st_size - before < 4000


def test_purge_deleted_removes_bytes_of_deleted_rows(database, tmp_path):
    with database.write() as cursor:
        cursor.execute("INSERT INTO counters VALUES ('kept', 1), ('a secret', 2)")
    with database.write() as cursor:
        cursor.execute("DELETE FROM counters WHERE last_seq = 2")

    def read_database_bytes():
        return b"".join(path.read_bytes() for path in tmp_path.glob("keyatlas.duckdb*"))

    assert b"a secret" in read_database_bytes()
    (scratch := tmp_path / "scratch").mkdir()
    (scratch / database.path.name).write_text("left by a rewrite that failed")
    database.purge_deleted(scratch)
    assert b"a secret" not in read_database_bytes()
    assert list_counter_names(database) == ["kept"]


def test_purge_deleted_keeps_server_settings(database, tmp_path):
    def read_settings(opened):
        query = "SELECT current_setting('threads'), current_setting('max_vacuum_tasks')"
        with opened.read() as cursor:
            return cursor.execute(query).fetchone()

    cores, _ = read_settings(database)
    (scratch := tmp_path / "scratch").mkdir()
    with closing(DuckDbDatabase(tmp_path / "served.duckdb", serving=True)) as served:
        before = read_settings(served)
        served.purge_deleted(scratch)
        assert before == read_settings(served) == (max(1, cores - 1), 0)


def test_purge_deleted_is_not_starved_by_overlapping_reads(database, tmp_path):
    read_started, done = threading.Semaphore(0), threading.Event()

    def read_repeatedly():
        while not done.is_set():
            with database.read():
                read_started.release()
                done.wait(0.05)

    (scratch := tmp_path / "scratch").mkdir()
    with ThreadPoolExecutor(5) as pool:
        try:
            for _ in range(4):
                pool.submit(read_repeatedly)
                read_started.acquire()
                done.wait(0.012)
            pool.submit(database.purge_deleted, scratch).result(timeout=60)
        finally:
            done.set()
    assert not list(scratch.iterdir())


def test_trim_cache_evicts_blocks_only_when_idle(database):
    def read_memory_usage():
        with database.read() as cursor:
            return cursor.execute("""
                SELECT sum(memory_usage_bytes) FILTER (tag = 'BASE_TABLE'),
                    sum(temporary_storage_bytes), current_setting('memory_limit')
                FROM duckdb_memory()
            """).fetchone()

    with database.write() as cursor:
        cursor.execute("CREATE TABLE filler AS SELECT hash(range) AS noise FROM range(2_000_000)")
    with database.write() as cursor:
        cursor.execute("CHECKPOINT")
    write(database, uncheckpointed := build_attempt(1))
    kept = 4 << 20
    with database.read() as cursor:
        cursor.execute("SELECT bit_xor(noise) FROM filler").fetchall()
        database.trim_cache(kept)
    cached, _, limit = read_memory_usage()
    assert cached > 3 * kept

    database.trim_cache(kept)

    cached, spilled, limit_after = read_memory_usage()
    assert cached <= kept
    assert (spilled, limit_after) == (0, limit)
    with database.read() as cursor:
        assert select(cursor, Attempt) == [uncheckpointed]
