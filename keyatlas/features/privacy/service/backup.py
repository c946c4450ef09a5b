"""Backup: a zip file with the data directory's database, models and ledger."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from keyatlas.core.demo_marker import get_marker_path
from keyatlas.core.permissions import OWNERS, Actor, operation
from keyatlas.features.privacy.context import PrivacyContext
from store import models
from store.audit.chain import AuditKind

CHUNK_BYTES = 1 << 20


@operation(OWNERS)
def stream_backup(
    context: PrivacyContext, actor: Actor, *, write: Callable[[bytes], object]
) -> None:
    """Pass the bytes of a backup to `write`, in order, without blocking logins."""
    data_directory = context.data_directory
    # The lock also keeps an erasure from finishing while the staged copy exists.
    with (
        context.maintenance_lock,
        TemporaryDirectory(dir=data_directory.scratch) as staging_directory,
    ):
        with context.begin_unit_of_work(actor) as unit_of_work:
            unit_of_work.add_audit_event(AuditKind.BACKUP, action="made")
        snapshot, archive_file = (
            Path(staging_directory, data_directory.database.name),
            Path(staging_directory, "backup.zip"),
        )
        context.database.export_snapshot(snapshot)
        with context.database.read() as cursor:
            model_ids = [
                version.id for version in models.list_model_versions(cursor) if version.is_on_disk
            ]
        model_files = [
            path for model_id in model_ids for path in (data_directory.models / model_id).glob("*")
        ]
        with ZipFile(archive_file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            # A restore reads the ledger at this path for later erasures.
            archive.comment = json.dumps({"home": str(data_directory.path.resolve())}).encode()
            archive.write(snapshot, snapshot.name)
            for path in [
                *model_files,
                *filter(
                    Path.exists, [data_directory.erasure_ledger, get_marker_path(data_directory)]
                ),
            ]:
                archive.write(path, path.relative_to(data_directory.path))
        with archive_file.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                write(chunk)
