"""Restores a backup. The data directory is modified only after the backup has been verified."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from keyatlas.core.client import lock_data_directory
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.demo_marker import get_marker_path
from keyatlas.core.engine_selection import open_database
from keyatlas.core.errors import ConflictError, InvalidInputError, KeyatlasError
from keyatlas.core.ledger import append_to_ledger, get_legal_holds, read_ledger
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.core.replicated_files import download_ledger, upload_files
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.accounts import apply_account_removal
from keyatlas.features.auth.service.tokens import apply_token_revocation
from keyatlas.features.feeds.restore import pause_feeds_after_restore
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.erasure import (
    apply_ledger,
    apply_legal_hold,
    finish_erasures,
)
from model.progress import Progress, ignore_progress
from store import cluster, models, tokens
from store.audit import chain
from store.audit.chain import AuditKind
from store.config_tables import ConfigTables
from store.database import SharedDatabase
from store.tokens import TokenKind


@dataclass(frozen=True)
class RestoreResult:
    user_count: int
    reapplied_erasure_count: int
    # False if no data directory was readable whose ledger could list later erasures.
    has_later_ledger: bool
    paused_feed_count: int


def restore_backup(
    data_directory: DataDirectory,
    backup: Path,
    *,
    replace: bool = False,
    despite_problems: bool = False,
    erasures_from: Sequence[DataDirectory] = (),
    progress: Progress = ignore_progress,
) -> RestoreResult:
    """Restore `backup` into `data_directory`, and reapply the ledger entries that came later.

    Ledgers are read from `data_directory`, from the directory that was backed up, and from
    `erasures_from`. `replace` allows an existing database to be overwritten, and `despite_problems`
    skips audit verification.
    """
    with (
        lock_data_directory(data_directory),
        _open_shared_database(data_directory) as shared_database,
    ):
        has_data = _has_data(data_directory, shared_database)
        if has_data and not replace:
            raise ConflictError(
                f"{data_directory.path} already holds a database. Restore into a new directory "
                "with --home, or add --replace to lose what was stored here since the backup."
            )
        unpacked = DataDirectory(data_directory.scratch / "restore")
        shutil.rmtree(unpacked.path, ignore_errors=True)
        try:
            origin = _unpack(backup, unpacked)
            ledger_sources = [
                each for each in (data_directory, origin, *erasures_from) if _is_readable(each)
            ]
            ledger = set().union(*map(read_ledger, ledger_sources))
            with _open_backup(backup, unpacked) as context:
                if not despite_problems:
                    _verify_backup(context)
                ledger |= read_ledger(unpacked)
                paused_feed_count = _reapply_ledger(context, ledger, verified=not despite_problems)
                # Reads every row, so that a damaged block fails here and not in the data directory.
                context.database.purge_deleted(unpacked.scratch)
            append_to_ledger(data_directory, sorted(ledger - read_ledger(data_directory)))
            _install_backup(unpacked, data_directory, shared_database)
        finally:
            shutil.rmtree(unpacked.path, ignore_errors=True)
        with closing(PrivacyContext(data_directory)) as context:
            apply_ledger(context)
            erased_ids = finish_erasures(context, CLI_ACTOR, progress=progress)
            return RestoreResult(
                len(context.config.users),
                len(erased_ids),
                has_data or bool(ledger_sources),
                paused_feed_count,
            )


@contextmanager
def _open_shared_database(data_directory: DataDirectory) -> Iterator[SharedDatabase | None]:
    """Yield None for DuckDB, whose file may be too damaged to open."""
    if data_directory.read_database_url() is None:
        yield None
        return
    with closing(open_database(data_directory)) as database:
        assert isinstance(database, SharedDatabase)
        _require_no_other_process(database)
        with database.read() as cursor:
            download_ledger(cursor, data_directory)
        yield database


def _require_no_other_process(database: SharedDatabase) -> None:
    if process_count := len(database.list_other_processes()):
        raise ConflictError(
            f"Other keyatlas processes are connected to the database: {process_count}. "
            "Stop every server before a restore."
        )


def _has_data(data_directory: DataDirectory, shared_database: SharedDatabase | None) -> bool:
    if shared_database is None:
        return data_directory.database.exists()
    with shared_database.read() as cursor:
        return chain.get_chain_head(cursor).seq > 0


def _unpack(backup: Path, unpacked: DataDirectory) -> DataDirectory:
    """Extract `backup` into `unpacked`, and return the data directory that it was made from."""
    unpacked.create()
    try:
        with ZipFile(backup) as archive:
            if unpacked.database.name not in archive.namelist():
                raise InvalidInputError(f"{backup} is not a keyatlas backup: it holds no database.")
            archive.extractall(unpacked.path)
            return DataDirectory(Path(json.loads(archive.comment)["home"]))
    except (
        BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        raise InvalidInputError(
            f"{backup} is damaged, or is not a keyatlas backup ({error})."
        ) from error


def _is_readable(data_directory: DataDirectory) -> bool:
    return any(
        os.access(path, os.R_OK)
        for path in (data_directory.database, data_directory.erasure_ledger)
    )


@contextmanager
def _open_backup(backup: Path, unpacked: DataDirectory) -> Iterator[PrivacyContext]:
    """Open the unpacked copy. A failure to open or use it is raised as `InvalidInputError`."""
    try:
        with closing(PrivacyContext(unpacked)) as context:
            with context.database.read() as cursor:
                # Opening migrates any DuckDB file to an empty data directory.
                if chain.find_latest_record(cursor, AuditKind.BACKUP) is None:
                    raise InvalidInputError(
                        f"{backup} is not a keyatlas backup: its database has no record of one."
                    )
            yield context
    except KeyatlasError:
        raise
    except Exception as error:
        raise InvalidInputError(
            f"{backup} could not be opened, so nothing was changed: {error}"
        ) from error


def _verify_backup(context: PrivacyContext) -> None:
    report = verify_trail(context, CLI_ACTOR)
    if not report.intact:
        raise InvalidInputError(
            f"The backup does not verify, so nothing was changed. {report.problems[0]} "
            "To restore it as it is, add --despite-problems."
        )


def _reapply_ledger(context: PrivacyContext, ledger: set[str], *, verified: bool) -> int:
    """Repeat later revocations and legal holds, and return the number of feeds paused.

    Erasures follow when the data directory is opened, so these holds protect mentions from them.
    """
    with context.begin_unit_of_work(CLI_ACTOR) as unit_of_work:
        unit_of_work.add_audit_event(AuditKind.BACKUP, action="restored", verified=verified)
        _reapply_revocations(unit_of_work, context.config.tables, ledger)
        for user_id, held in get_legal_holds(ledger).items():
            if (user := context.config.users.get(user_id)) and user.legal_hold != held:
                apply_legal_hold(unit_of_work, user, held=held)
        return pause_feeds_after_restore(unit_of_work, ledger)


def _reapply_revocations(
    unit_of_work: UnitOfWork, tables: ConfigTables, revoked_ids: set[str]
) -> None:
    """End all sign-ins, and revoke the tokens and accounts listed in `revoked_ids`."""
    tokens.delete_sign_in_tokens(unit_of_work.cursor)
    for token in tables.tokens:
        if token.id in revoked_ids and token.kind == TokenKind.INVITATION:
            tokens.delete_token(unit_of_work.cursor, token.id)
            unit_of_work.add_audit_event(
                AuditKind.USER, token.owner_id, action="invitation link revoked"
            )
        elif token.id in revoked_ids and not token.revoked_at:
            apply_token_revocation(unit_of_work, token)
    for account in tables.accounts:
        if account.id in revoked_ids:
            apply_account_removal(unit_of_work, account.id)


def _install_backup(
    unpacked: DataDirectory, data_directory: DataDirectory, shared_database: SharedDatabase | None
) -> None:
    # Models first: until the database is swapped, the new files are only orphans.
    shutil.copytree(unpacked.models, data_directory.models, dirs_exist_ok=True)
    data_directory.assessment_file.unlink(missing_ok=True)
    get_marker_path(data_directory).unlink(missing_ok=True)
    if get_marker_path(unpacked).exists():
        get_marker_path(unpacked).replace(get_marker_path(data_directory))
    if shared_database:
        with shared_database.write() as cursor:
            _require_no_other_process(shared_database)
            shared_database.import_snapshot(cursor, unpacked.database)
            # The stored files may be the damaged ones that this restore is to replace.
            cluster.delete_other_model_files(cursor, [])
            upload_files(cursor, data_directory, models.list_model_versions(cursor))
        return
    data_directory.database.with_name(f"{data_directory.database.name}.wal").unlink(missing_ok=True)
    unpacked.database.replace(data_directory.database)
