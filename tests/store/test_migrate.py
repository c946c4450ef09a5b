import duckdb
import pytest

from store.migrate import MIGRATIONS, migrate


def get_format_version(connection):
    return connection.execute("SELECT max(version) FROM format").fetchall()[0][0]


def test_migrate_applies_new_script_once_and_keeps_rows(tmp_path):
    script = tmp_path / "next.sql"
    script.write_text("ALTER TABLE counters ADD COLUMN note VARCHAR DEFAULT 'new'")
    with duckdb.connect() as connection:
        migrate(connection)
        connection.execute("INSERT INTO counters VALUES ('kept', 3)")
        for _ in range(2):
            migrate(connection, [*MIGRATIONS, script])
        assert connection.table("counters").fetchall() == [("kept", 3, "new")]
        assert get_format_version(connection) == len(MIGRATIONS) + 1


def test_migrate_rolls_back_failed_script(tmp_path):
    script = tmp_path / "broken.sql"
    script.write_text("DROP TABLE counters; SELECT * FROM nowhere")
    with (
        duckdb.connect(tmp_path / "db") as connection,
        pytest.raises(duckdb.CatalogException, match="nowhere"),
    ):
        migrate(connection, [*MIGRATIONS, script])
    with duckdb.connect(tmp_path / "db") as connection:
        assert connection.table("counters").fetchall() == []
        assert get_format_version(connection) == len(MIGRATIONS)
