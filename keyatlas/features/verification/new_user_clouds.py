"""The map's clouds for users who enrolled after the current model was trained.

They are a function of the model and the enrolment attempts, and are kept in memory only.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from model.bundle import Model
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.mapping.new_users import NewCloud, add_new_clouds, fit_new_cloud
from store import profile_log
from store.database import Database
from store.models import ModelVersion

type _EnrolmentKey = tuple[int, datetime | None]  # the attempt count, and the time of the latest


@dataclass(frozen=True)
class _Entry:
    enrolment_key: _EnrolmentKey
    qualifying_seq: int  # of the attempt with which the user reached `MIN_ENROLMENT_ATTEMPTS`
    cloud: NewCloud


class NewUserClouds:
    """A trained model, with a cloud on its map for each user outside its training set."""

    def __init__(self, trained_model: Model, version: ModelVersion) -> None:
        self.model = self._trained_model = trained_model
        self._version = version
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def update(self, database: Database, user_ids: Iterable[str]) -> None:
        """Make `model` hold the current clouds of the new users in `user_ids`, and no others.

        Each changed enrolment takes tens of ms, so do not hold the database's write lock.
        """
        with self._lock:
            new_ids = list(set(user_ids).difference(self._version.trained_on))
            keys = self._read_enrolment_keys(database, new_ids) if new_ids else {}
            if keys == {user_id: each.enrolment_key for user_id, each in self._entries.items()}:
                return
            entries = {}
            for user_id, key in keys.items():
                entry = self._entries.get(user_id)
                if entry is None or entry.enrolment_key != key:
                    entry = self._fit_entry(database, user_id, key)
                if entry:
                    entries[user_id] = entry
            ordered = sorted(entries.values(), key=lambda each: each.qualifying_seq)
            self.model = add_new_clouds(self._trained_model, [each.cloud for each in ordered])
            self._entries = entries

    def _read_enrolment_keys(
        self, database: Database, user_ids: list[str]
    ) -> dict[str, _EnrolmentKey]:
        with database.read() as cursor:
            sizes = profile_log.get_profile_sizes(cursor, self._version.password_version, user_ids)
        return {
            user_id: (size.enrolled, size.last_enrolled_at)
            for user_id, size in sizes.items()
            if size.enrolled >= MIN_ENROLMENT_ATTEMPTS
        }

    def _fit_entry(self, database: Database, user_id: str, key: _EnrolmentKey) -> _Entry | None:
        """Return None if the user's attempts were deleted after `key` was read."""
        with database.read() as cursor:
            samples = profile_log.load_profile_samples(
                cursor, self._version.password_version, [user_id], enrolment_only=True
            )
        if len(samples.seq) < MIN_ENROLMENT_ATTEMPTS:
            return None
        cloud = fit_new_cloud(self._trained_model, user_id, samples.keys_ms)
        return _Entry(key, int(samples.seq[MIN_ENROLMENT_ATTEMPTS - 1]), cloud)
