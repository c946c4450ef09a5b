"""What is specific to the PostgreSQL engine: its errors, and locks between processes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from store.engines.postgres import PostgresDatabase
from store.engines.postgres_connections import translate_query
from store.errors import StoreError, UnsupportedTextError
from store.migrate import MIGRATIONS
from store.rows import fetch_scalar
from tests.support.deployment import reserve_port
from tests.support.postgres import execute_sql

pytestmark = pytest.mark.slow


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
def first(url):
    with closing(PostgresDatabase(url)) as database:
        yield database


@pytest.fixture
def second(url):
    with closing(PostgresDatabase(url)) as database:
        yield database


def terminate_sessions(url, database):
    execute_sql(
        url,
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        f"WHERE application_name = '{database.process_id}'",
    )


def test_translate_query_numbers_placeholders_outside_literals():
    translated = translate_query("a = ? AND b = '?' AND c IN ?::BIGINT[] AND d NOT IN ?")
    assert translated == "a = $1 AND b = '?' AND c = ANY($2::BIGINT[]) AND d != ALL($3)"


@pytest.mark.parametrize(
    "invalid_url",
    [
        "mysql://keyatlas:hunter2@127.0.0.1/keyatlas",
        "postgresql://keyatlas:pass@hunter2@127.0.0.1/keyatlas",
        "postgresql://keyatlas:hunter2/x@127.0.0.1/keyatlas",
        "postgresql://keyatlas:hunter2%@127.0.0.1/keyatlas",
    ],
)
def test_open_rejects_invalid_url_without_showing_password(invalid_url):
    with pytest.raises(StoreError, match="URL is invalid") as raised:
        PostgresDatabase(invalid_url)
    assert "hunter2" not in str(raised.value)


def test_open_reports_refused_connection():
    with pytest.raises(StoreError, match=r"'x' on 127.0.0.1 could not be used: Connection refused"):
        PostgresDatabase(f"postgresql://keyatlas@127.0.0.1:{reserve_port()}/x")


def test_open_reports_unknown_database(postgres):
    with pytest.raises(StoreError, match=r'used: database "absent" does not exist\.$'):
        PostgresDatabase(postgres.build_url("absent"))


def test_open_reports_missing_permission(postgres, url):
    postgres.execute_as_superuser("CREATE ROLE visitor LOGIN")
    with pytest.raises(StoreError, match=r"lacks a permission .* schema public\. It must own"):
        PostgresDatabase(url.replace("keyatlas@", "visitor@"))


def test_open_rejects_locale_without_case_mapping(postgres):
    with pytest.raises(StoreError, match="Create it with ENCODING 'UTF8'"):
        PostgresDatabase(postgres.create_database(options="LOCALE 'C'"))


def test_open_rejects_newer_format(url, first):
    execute_sql(url, "INSERT INTO format VALUES (99)")
    with pytest.raises(StoreError, match="format 99, from a newer keyatlas"):
        PostgresDatabase(url)


def test_open_migrates_once_when_processes_race(url):
    with ThreadPoolExecutor(3) as pool:
        for database in pool.map(PostgresDatabase, [url] * 3):
            database.close()
    assert execute_sql(url, "SELECT count(*) FROM format") == [(len(MIGRATIONS),)]


def test_write_stops_after_newer_server_migrates(url, first):
    execute_sql(url, "INSERT INTO format VALUES (99)")
    with pytest.raises(StoreError, match="format 99, from a newer keyatlas"), first.write():
        pytest.fail("The transaction began")


def test_write_is_serialised_between_processes(first, second):
    def increment(database):
        with database.write() as cursor:
            generation = fetch_scalar(cursor, "SELECT generation FROM case_progress")
            cursor.execute("UPDATE case_progress SET generation = ?", [generation + 1])
        return generation

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(increment, [first, second] * 20)) == list(range(40))


def test_write_fails_after_write_lock_is_lost(url, first):
    with first.write_lock:
        terminate_sessions(url, first)
        with pytest.raises(StoreError, match="could not be used"), first.write():
            pytest.fail("The transaction began")


def test_write_rejects_nul_without_marking_database_as_failing(first):
    with pytest.raises(UnsupportedTextError, match="NUL"), first.write() as cursor:
        cursor.execute("INSERT INTO counters VALUES (?, 0)", ["a\0b"])
    assert not first.is_failing


def test_read_replaces_lost_connection_and_flags_caches(url, first):
    terminate_sessions(url, first)
    with first.read() as cursor:
        assert fetch_scalar(cursor, "SELECT count(*) FROM audit") == 0
    assert first.failed_write_count > 0


def test_named_lock_excludes_other_process(first, second):
    with first.create_lock("training"):
        assert not second.create_lock("training").acquire(timeout=0.01)


def test_named_lock_moves_when_holder_is_disconnected(url, first, second):
    lost, taken = first.create_lock("scheduler"), second.create_lock("scheduler")
    with lost:
        terminate_sessions(url, first)
        with taken:
            assert (lost.is_held(), taken.is_held()) == (False, True)
