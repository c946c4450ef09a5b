"""The in-memory state of the verification feature: the current model and each user's state."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from keyatlas.core.clock_monitor import ClockMonitor
from keyatlas.core.cluster import RemoteChanges
from keyatlas.core.context import AppContext, cached_state
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.verification.access_log import TimingAccessLog
from keyatlas.features.verification.credential_state import CredentialCache
from keyatlas.features.verification.state_cache import NO_MODEL_MESSAGE, UserStateCache
from keyatlas.features.verification.user_state import USER_BATCH_SIZE
from store.attempts import Decision
from store.cluster import get_users_written_after
from store.database import Cursor
from store.models import ModelVersion, list_model_versions
from store.rows import get_last_seq
lazy from keyatlas.features.verification.batch import get_ineligibility_reason
lazy from keyatlas.features.verification.login_metrics import LoginMetrics
lazy from keyatlas.features.verification.login_queue import LoginQueue

NOBODY_ENROLLED_MESSAGE = (
    "Nobody is enrolled yet. Import a file with `keyatlas import`, or invite someone."
)


class VerificationContext(AppContext):
    """The context of operations that score attempts or use the current model.

    `last_login_seq` is the latest decision's sequence number, so that a poller can tell that
    nothing is new without a query.
    """

    def __init__(self, data_directory: DataDirectory, *, serving: bool = False) -> None:
        super().__init__(data_directory, serving=serving)
        self._state_cache: UserStateCache | None = None
        self._preloaded_cache: UserStateCache | None = None
        self._state_cache_lock = threading.Lock()
        self.timing_access = TimingAccessLog(self)
        self.credential_cache = CredentialCache()
        self._last_batch: UnitOfWork | None = None
        with self.database.read() as cursor:
            self.last_login_seq = get_last_seq(cursor, Decision)
        # Nothing here trains yet, and the training lock may be another server's for minutes.
        self._remove_unlisted_model_directories()

    @cached_state
    def clock_monitor(self) -> ClockMonitor:
        """Detects jumps of the system clock."""
        return ClockMonitor(self)

    @cached_state
    def login_metrics(self) -> LoginMetrics:
        """The Prometheus metrics of the login path."""
        return LoginMetrics()

    @cached_state
    def login_queue(self) -> LoginQueue:
        """The queue of login requests, with its worker thread."""
        return LoginQueue(self, self.login_metrics, self.closing)

    @contextmanager
    def begin_login_batch(self) -> Iterator[UnitOfWork]:
        """Yield a unit of work for the login path, which must write no configuration table.

        The caller updates the cached user states, so the commit invalidates none.
        """
        with self.database.write_lock:
            try:
                with self.database.write() as cursor:
                    self._recover_from_failed_write(cursor)
                    unit_of_work = UnitOfWork(
                        cursor,
                        SERVER_ACTOR,
                        self._last_batch,
                        clock_offset=self.database.clock_offset,
                    )
                    yield unit_of_work
                    unit_of_work.flush()
            except BaseException:
                self._state_cache = self._last_batch = None
                self.credential_cache = CredentialCache()
                raise
            self._last_batch = unit_of_work

    def get_scoring_cache(self) -> UserStateCache:
        """Return the user states under the current model, or else the pretrained comparator.

        Raise `ConflictError` if there is no fixed password.
        """
        with self._state_cache_lock:
            config = self.config
            password, version = config.password, config.model
            if password is None:
                raise ConflictError(NOBODY_ENROLLED_MESSAGE)
            if self._state_cache is None or not self._state_cache.is_for(password, version):
                preloaded, self._preloaded_cache = self._preloaded_cache, None
                if preloaded and preloaded.is_for(password, version):
                    self._state_cache = preloaded
                else:
                    self._state_cache = UserStateCache(self.data_directory, password, version)
            return self._state_cache

    def get_state_cache(self) -> UserStateCache:
        """As `get_scoring_cache`, but raise `ConflictError` if there is no trained model."""
        if self.config.model is None:
            raise ConflictError(NO_MODEL_MESSAGE)
        return self.get_scoring_cache()

    def update_map(self) -> None:
        """Bring the clouds of the monitored users who enrolled after training up to date."""
        config = self.config
        if config.model:
            user_ids = [
                each.id for each in config.users.values() if not get_ineligibility_reason(each)
            ]
            self.get_scoring_cache().update_map(self.database, user_ids)

    def preload_model(self, version: ModelVersion) -> None:
        """Load `version` and the active users' states, so that the swap to it delays no login."""
        if self.serving and (current := self._state_cache) and (password := self.config.password):
            cache = UserStateCache(self.data_directory, password, version)
            self.preload_user_states(cache, user_ids := current.list_cached_user_ids())
            # Each pass is shorter than the last, and leaves less to do under the write lock.
            for _ in range(2):
                with self.database.read() as cursor:
                    cache.refresh_preloaded(cursor)
            self._preloaded_cache = cache
            cache.invalidate(set(user_ids) - self.config.users.keys())

    def preload_user_states(self, cache: UserStateCache, user_ids: Sequence[str]) -> None:
        """Build the states of `user_ids` in `cache`, from snapshots and without the write lock."""
        for start in range(0, len(user_ids), USER_BATCH_SIZE):
            if self.closing.is_set():
                return
            batch = user_ids[start : start + USER_BATCH_SIZE]
            with self.database.read() as cursor:
                cache.preload(cursor, batch)
            # A user who was erased meanwhile must not stay in memory.
            cache.invalidate(set(batch) - self.config.users.keys())

    def remove_orphaned_model_files(self) -> None:
        """Delete the files of models that were deleted, refused or never finished."""
        with self.training_lock:
            self._remove_unlisted_model_directories()

    def _remove_unlisted_model_directories(self) -> None:
        # Listed before the snapshot, since another server's new model can arrive meanwhile.
        paths = list(self.data_directory.models.glob("[0-9a-f]" * 32))
        with self.database.read() as cursor:
            kept_ids = {version.id for version in list_model_versions(cursor) if version.is_on_disk}
        for path in paths:
            if path.name not in kept_ids:
                shutil.rmtree(path)

    def _on_begin(self) -> None:
        super()._on_begin()
        self._last_batch = None

    def _on_commit(self, unit_of_work: UnitOfWork) -> None:
        super()._on_commit(unit_of_work)
        self.credential_cache.invalidate(unit_of_work.changed_user_ids)
        for cache in filter(None, (self._state_cache, self._preloaded_cache)):
            cache.invalidate(unit_of_work.changed_user_ids)

    def _on_remote_changes(self, cursor: Cursor, changes: RemoteChanges) -> None:
        super()._on_remote_changes(cursor, changes)
        self._last_batch = None
        self.last_login_seq = get_last_seq(cursor, Decision)
        for cache in filter(None, (self._state_cache, self._preloaded_cache)):
            cache.invalidate(changes.changed_user_ids)
        user_ids = get_users_written_after(cursor, changes.since)
        self.credential_cache.invalidate([*changes.changed_user_ids, *user_ids])
        if state_cache := self._state_cache:
            state_cache.apply_remote_logins(cursor, user_ids, changes.since, changes.until)

    def _on_reload(self) -> None:
        super()._on_reload()
        self.credential_cache = CredentialCache()
        self._state_cache = self._preloaded_cache = self._last_batch = None
