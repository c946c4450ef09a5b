"""Records in the audit trail whose timings a member of staff was shown."""

import threading
from collections.abc import Iterable

from cachetools import TTLCache

from keyatlas.core.context import AppContext
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.verification.login_view import LoginView
from store.audit.chain import AuditKind

# Pages read again at every click and refresh, so one record stands for the reads of this period.
RECORD_INTERVAL_S = 900
MAX_REMEMBERED_READS = 100_000


class TimingAccessLog:
    """Writes an `access` record for each reader and user, at most once in `RECORD_INTERVAL_S`."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._recorded: TTLCache[tuple[str, str], bool] = TTLCache(
            MAX_REMEMBERED_READS, RECORD_INTERVAL_S
        )

    def record_logins(self, actor: Actor, logins: Iterable[LoginView]) -> None:
        """Call `record_read` for the users of those `logins` that include timings."""
        names = {login.user for login in logins if login.keys and login.user}
        users = map(self._context.config.find_user, names)
        self.record_read(actor, [user.id for user in users if user])

    def record_read(self, actor: Actor, user_ids: Iterable[str | None]) -> None:
        """Record that `actor` reads the timings of `user_ids`. No read cursor may be held.

        The data directory's owner is not recorded, as they can read the database directly.
        """
        if actor.role == Role.OWNER:
            return
        with self._lock:
            reads = [(actor.id, user_id) for user_id in set(user_ids) if user_id]
            new_reads = [read for read in reads if read not in self._recorded]
        if not new_reads:
            return
        with self._context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
            for _, user_id in new_reads:
                if user_id in self._context.config.users:
                    unit_of_work.add_audit_event(AuditKind.ACCESS, user_id, action="timings read")
        with self._lock:
            self._recorded.update(dict.fromkeys(new_reads, True))
