import pytest

from store.engines.duckdb import DuckDbDatabase
from store.errors import StoreError


def test_database_rejects_question_mark_in_path(tmp_path):
    with pytest.raises(StoreError, match=r"does not support '\?' in a path"):
        DuckDbDatabase(tmp_path / "data?" / "keyatlas.duckdb")


def test_export_snapshot_rejects_question_mark_in_path(tmp_path):
    database = DuckDbDatabase(tmp_path / "keyatlas.duckdb")
    with pytest.raises(StoreError, match=r"does not support '\?' in a path"):
        database.export_snapshot(tmp_path / "backups?" / "copy.duckdb")
    database.close()
