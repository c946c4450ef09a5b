"""An open data directory: the database, configuration snapshot, locks and job runner.

A feature adds its state in a subclass, in its own `context.py`. `keyatlas.application` combines
those subclasses into the one object that every operation receives.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self, overload

from keyatlas.core.clock import get_utc_now
from keyatlas.core.cluster import Cluster, RemoteChanges
from keyatlas.core.config_snapshot import load_config_snapshot
from keyatlas.core.data_directory import PRIVATE_DIRECTORY_MODE, DataDirectory
from keyatlas.core.demo_marker import DemoMarker
from keyatlas.core.engine_selection import open_database
from keyatlas.core.errors import ConflictError
from keyatlas.core.jobs.runner import JobRunner
from keyatlas.core.ledger import record_revoked_invitations
from keyatlas.core.permissions import SERVER_ACTOR, Actor
from keyatlas.core.replicated_files import download_files, upload_files
from keyatlas.core.settings import DEFAULT_FALSE_MATCH_RATE
from keyatlas.core.unit_of_work import UnitOfWork
from model.verdict import compute_thresholds
from store.audit.seals import seal_changes
from store.cluster import append_commit
from store.config_tables import ConfigTables, load_config_tables
from store.configuration import ThresholdsVersion, get_thresholds_by_version
from store.database import Cursor, SharedDatabase
from store.errors import StoreError
from store.rows import insert

TRAINING_LOCK_TIMEOUT_S = 5.0


class cached_state[State](cached_property[State]):
    """A `cached_property` of a context that is built once, even if threads race for it.

    For state that starts a thread, reads the disk or imports a large library, so that a command
    pays only for what it uses. The builder may read the database, but must not write to it.
    """

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> State: ...
    def __get__(self, instance: Any, owner: type[Any] | None = None) -> Self | State:
        if instance is None:
            return self
        with instance._state_lock:
            state: State = super().__get__(instance, owner)
            return state


class AppContext:
    """The state that all features share. Create it only while holding the data directory's lock.

    Attributes:
        serving: True in the server, and False in a command.
        closing: set when the context closes, to stop background threads.
        cluster: keeps the caches up to date on a shared database. None on DuckDB.
        is_standby: True while another server runs the scheduled jobs.
        config: the current `ConfigSnapshot`, replaced by each unit of work.
        jobs: jobs that pages follow by name. Their results outlive an erasure, so they must not
            identify a user.
        training_lock: held while a model is trained, swapped or deleted.
        maintenance_lock: keeps long reads and the rewrite of the database file apart.
    """

    def __init__(self, data_directory: DataDirectory, *, serving: bool = False) -> None:
        self.data_directory = data_directory
        self.serving = serving
        self.closing = threading.Event()
        self.jobs = JobRunner(self.closing)
        self.is_standby = False
        self._state_lock = threading.RLock()
        self._failed_write_count = 0
        shutil.rmtree(data_directory.scratch, ignore_errors=True)
        data_directory.scratch.mkdir(PRIVATE_DIRECTORY_MODE)
        self.database = open_database(data_directory, serving=serving)
        self.training_lock = self.database.create_lock("training")
        self.maintenance_lock = self.database.create_lock("maintenance")
        self.cluster: Cluster | None = None
        with self.database.write_lock:
            with self.database.write() as cursor:
                if not get_thresholds_by_version(cursor):
                    insert(cursor, [create_thresholds_version(1, DEFAULT_FALSE_MATCH_RATE)])
                    tables = load_config_tables(cursor)
                    seal_changes(cursor, ConfigTables(), tables, SERVER_ACTOR.id, get_utc_now())
                self.config = load_config_snapshot(cursor)
            if isinstance(self.database, SharedDatabase):
                with self.database.read() as cursor:
                    download_files(cursor, data_directory, self.config.tables)
                self.cluster = Cluster(self.database, self._apply_remote_changes)

    @cached_state
    def demo(self) -> DemoMarker:
        """The demo's progress, if this data directory is a demo's."""
        return DemoMarker(self.data_directory)

    def close(self) -> None:
        """Stop background work, and close the database once training has stopped."""
        self.closing.set()
        # On a shared database, the lock's holder may be another server.
        with suppress(StoreError):
            if self.training_lock.acquire(timeout=TRAINING_LOCK_TIMEOUT_S if self.cluster else -1):
                self.training_lock.release()
        self.database.close()

    @contextmanager
    def begin_unit_of_work(
        self, actor: Actor, *, alters_config: bool = True
    ) -> Iterator[UnitOfWork]:
        """Yield an audited transaction. `config` keeps its old value until the commit.

        `alters_config=False` skips reloading the configuration tables, for a frequent transaction
        that writes none of them.
        """
        with self.database.write_lock:
            with self.database.write() as cursor:
                self._recover_from_failed_write(cursor)
                unit_of_work = UnitOfWork(cursor, actor, clock_offset=self.database.clock_offset)
                self._on_begin()
                yield unit_of_work
                unit_of_work.flush()
                config = load_config_snapshot(cursor) if alters_config else replace(self.config)
                before, after = self.config.tables, config.tables
                seal_changes(cursor, before, after, unit_of_work.actor.id, unit_of_work.now)
                if alters_config:
                    record_revoked_invitations(self.data_directory, before.tokens, after.tokens)
                if self.cluster:
                    append_commit(
                        cursor, unit_of_work.changed_user_ids, alters_config=alters_config
                    )
                    if alters_config:
                        upload_files(cursor, self.data_directory, after.models)
            self.config = config
            self._on_commit(unit_of_work)

    def _recover_from_failed_write(self, cursor: Cursor) -> None:
        if self._failed_write_count != self.database.failed_write_count:
            self.config = load_config_snapshot(cursor)
            self._on_reload()
            self._failed_write_count = self.database.failed_write_count

    def _apply_remote_changes(self, cursor: Cursor, changes: RemoteChanges) -> None:
        if changes.alters_config or not changes.is_complete:
            config = load_config_snapshot(cursor)
            download_files(cursor, self.data_directory, config.tables)
            self.config = config
        elif changes.changed_user_ids:
            # Some caches are valid for as long as `config.tables` is the same object.
            self.config = replace(self.config, tables=replace(self.config.tables))
        if not changes.is_complete:
            self._on_reload()
        self._on_remote_changes(cursor, changes)

    # Hooks for the caches of subclasses. Each runs under the write lock, and calls `super()`.

    def _on_begin(self) -> None:
        """Called when a unit of work begins."""

    def _on_commit(self, unit_of_work: UnitOfWork) -> None:
        """Called after `unit_of_work` is committed and `config` is replaced."""

    def _on_remote_changes(self, cursor: Cursor, changes: RemoteChanges) -> None:
        """Called after other processes wrote, with `config` up to date and a snapshot `cursor`."""

    def _on_reload(self) -> None:
        """Called after a failed write, when memory may disagree with the database."""


@contextmanager
def acquire_training_lock(context: AppContext) -> Iterator[None]:
    """Hold the training lock. Raise `ConflictError` after `TRAINING_LOCK_TIMEOUT_S` without it."""
    if not context.training_lock.acquire(timeout=TRAINING_LOCK_TIMEOUT_S):
        raise ConflictError("A model is being trained or measured. Try again when that has ended.")
    try:
        yield
    finally:
        context.training_lock.release()


def create_thresholds_version(version: int, false_match_rate: float) -> ThresholdsVersion:
    """Return the row that stores the thresholds for a target `false_match_rate`."""
    thresholds = asdict(compute_thresholds(false_match_rate))
    return ThresholdsVersion(version, false_match_rate, **thresholds, created_at=get_utc_now())
