"""The server's periodic jobs, and the threads that repeat them."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from capture.backoff import compute_backoff_s
from keyatlas.application import Application
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.core.rate_limit import delete_expired_requests
from keyatlas.features.challenge.service.challenges import delete_expired_challenges
from keyatlas.features.directory.service.mail import send_due_mail
from keyatlas.features.directory.service.sync import erase_expired_leavers
from keyatlas.features.enrolment.link_expiry import set_missing_link_expiry
from keyatlas.features.feeds.maintenance import run_feed_maintenance
from keyatlas.features.privacy.service.erasure import finish_erasures
from keyatlas.features.privacy.service.replaced_passwords import delete_replaced_timings
from keyatlas.features.privacy.service.retention import delete_unused_models, expire_old_records
from keyatlas.features.privacy.service.withdrawals import finish_withdrawals
from keyatlas.features.training.auto_retraining import RetrainingTrigger
from store.database import SharedLock
from store.errors import StoreError

FIRST_RUN_DELAY_S = 0.1
ELECTION_INTERVAL_S = 1.0
INITIAL_BACKOFF_S = 10.0
MAX_BACKOFF_S = 1280.0

type PeriodicJob = Callable[[Application], object]

logger = logging.getLogger(__name__)


class Scheduler:
    """Runs each periodic job at start-up and then at its interval, until the context closes.

    On a shared database, only the holder of the `scheduler` lock runs the jobs that are not local.
    """

    def __init__(self, context: Application) -> None:
        self._context = context
        # These maintain this process's own state, so every server runs them.
        self._interval_s_by_local_job: dict[PeriodicJob, float] = {
            _preload_user_states: 5.0,
            lambda context: context.update_map(): 2.0,
            lambda context: context.clock_monitor.record_jumps(): 5.0,
            _recover_from_write_failure: 1.0,
            lambda context: context.database.trim_cache(): 15.0,
        }
        self._interval_s_by_job: dict[PeriodicJob, float] = {
            lambda context: delete_expired_requests(context.database): 60.0,
            lambda context: finish_erasures(context, SERVER_ACTOR): 2.0,
            lambda context: delete_replaced_timings(context, SERVER_ACTOR): 2.0,
            RetrainingTrigger(): 1.0,
            lambda context: context.update_cases(): 1.0,
            run_feed_maintenance: 1.0,
            lambda context: finish_withdrawals(context, SERVER_ACTOR): 60.0,
            delete_expired_challenges: 60.0,
            lambda context: send_due_mail(context, SERVER_ACTOR): 300.0,
            _expire_records: 3600.0,
            set_missing_link_expiry: 3600.0,
        }

    def start(self) -> None:
        """Start a thread for each job, so that none waits for a slow one such as retraining."""
        if cluster := self._context.cluster:
            self._context.is_standby = True
            lock = cluster.database.create_lock("scheduler")
            threading.Thread(target=self._run_elections, args=(lock,), daemon=True).start()
        for job, interval_s in (self._interval_s_by_local_job | self._interval_s_by_job).items():
            threading.Thread(target=self._repeat, args=(job, interval_s), daemon=True).start()

    def _run_elections(self, lock: SharedLock) -> None:
        context = self._context
        while not context.closing.is_set():
            with suppress(StoreError):
                if lock.acquire(blocking=False):
                    logger.warning("This server now runs the scheduled jobs.")
                    context.is_standby = False
                    while not context.closing.wait(ELECTION_INTERVAL_S) and lock.is_held():
                        pass
                    context.is_standby = True
                    lock.release()
            context.closing.wait(ELECTION_INTERVAL_S)

    def _may_run(self, job: PeriodicJob) -> bool:
        context = self._context
        if context.cluster and not context.cluster.is_reachable:
            return False
        return not context.is_standby or job in self._interval_s_by_local_job

    def _repeat(self, job: PeriodicJob, interval_s: float) -> None:
        delay_s, failure_count = FIRST_RUN_DELAY_S, 0
        while not self._context.closing.wait(delay_s):
            if not self._may_run(job):
                delay_s = ELECTION_INTERVAL_S
                continue
            try:
                job(self._context)
            except Exception as error:
                if not self._context.closing.is_set():
                    logger.error("Background work failed, and will be tried again: %s", error)
                failure_count += 1
                delay_s = compute_backoff_s(failure_count, INITIAL_BACKOFF_S, MAX_BACKOFF_S)
            else:
                delay_s, failure_count = interval_s, 0


def _preload_user_states(context: Application) -> None:
    """Build missing states, so that no first login after a start, import or swap waits for one."""
    if context.config.password:
        cache = context.get_scoring_cache()
        missing_ids = [user_id for user_id in context.config.users if not cache.has_user(user_id)]
        context.preload_user_states(cache, missing_ids)


def _recover_from_write_failure(context: Application) -> None:
    if context.database.is_failing:
        context.database.check_writable()


def _expire_records(context: Application) -> None:
    as_of = context.clock_monitor.get_trusted_time()
    erase_expired_leavers(context, SERVER_ACTOR, as_of)
    expire_old_records(context, SERVER_ACTOR, as_of=as_of)
    delete_unused_models(context, SERVER_ACTOR)
