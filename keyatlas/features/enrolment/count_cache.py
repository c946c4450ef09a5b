"""A cache of every user's repetition count, updated incrementally from the profile log."""

import threading
from collections.abc import Mapping

from keyatlas.core.context import AppContext
from store import enrolments, profile_log
from store.profile_log import ProfileLogEntry, ProfileSize
from store.rows import get_last_seq


class EnrolmentCountCache:
    """Profile sizes by user. Logins do not invalidate it, so `learned` may be stale."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._password_version: int | None = None
        self._log_seq = 0
        self._sizes: dict[str, ProfileSize] = {}

    def get_sizes(self) -> Mapping[str, ProfileSize]:
        """Return profile sizes by user id, reloading the users whose enrolment has changed."""
        with self._lock, self._context.database.read() as cursor:
            version = self._context.config.password_version
            if version != self._password_version:
                self._sizes = profile_log.get_profile_sizes(cursor, version)
            elif changed_ids := enrolments.list_users_changed_after(cursor, self._log_seq):
                empty_sizes = dict.fromkeys(changed_ids, ProfileSize())
                updated_sizes = profile_log.get_profile_sizes(cursor, version, changed_ids)
                self._sizes = self._sizes | empty_sizes | updated_sizes
            self._password_version, self._log_seq = version, get_last_seq(cursor, ProfileLogEntry)
            return self._sizes
