"""Copies models and the erasure ledger between a data directory and a shared database."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.ledger import append_to_ledger, read_ledger
from store import cluster
from store.config_tables import ConfigTables
from store.database import Cursor
from store.models import ModelVersion


def upload_files(
    cursor: Cursor, data_directory: DataDirectory, versions: Sequence[ModelVersion]
) -> None:
    """Add the directory's ledger to the database, and make it hold the files of `versions`."""
    cluster.save_ledger_entries(cursor, read_ledger(data_directory))
    kept_ids = {version.id for version in versions if version.is_on_disk}
    cluster.delete_other_model_files(cursor, kept_ids)
    for model_id in kept_ids - cluster.get_stored_model_ids(cursor):
        paths = (data_directory.models / model_id).glob("[!.]*")
        cluster.save_model_files(cursor, model_id, {path.name: path.read_bytes() for path in paths})


def download_ledger(cursor: Cursor, data_directory: DataDirectory) -> None:
    """Append the shared ledger's entries that the directory's ledger lacks."""
    if entries := cluster.load_ledger_entries(cursor) - read_ledger(data_directory):
        append_to_ledger(data_directory, sorted(entries))


def download_files(cursor: Cursor, data_directory: DataDirectory, tables: ConfigTables) -> None:
    """Bring the directory's ledger and models up to date, and delete what an erasure outdates."""
    download_ledger(cursor, data_directory)
    for version in tables.models:
        directory = data_directory.models / version.id
        if not version.is_on_disk:
            shutil.rmtree(directory, ignore_errors=True)
        elif not directory.exists():
            staging_directory = Path(mkdtemp(dir=data_directory.scratch))
            for name, content in cluster.load_model_files(cursor, version.id).items():
                (staging_directory / Path(name).name).write_bytes(content)
            staging_directory.replace(directory)
    # It holds figures for each user, and only the process that finishes an erasure edits its own.
    assessment = data_directory.assessment_file
    erased_at_s = max((each.requested_at.timestamp() for each in tables.erasures), default=0)
    if assessment.exists() and assessment.stat().st_mtime < erased_at_s:
        assessment.unlink(missing_ok=True)
