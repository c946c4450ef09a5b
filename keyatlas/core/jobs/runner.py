"""Runs jobs in background threads, and keeps each one's progress and result under a key."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import REPORTABLE_ERRORS, KeyatlasError, UnavailableError
from model.progress import Progress, ignore_progress

STARTING_STAGE = "Starting"
QUEUED_STAGE = "Waiting for its turn"
INTERNAL_FAILURE_MESSAGE = "It failed. The server's log says why."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobStatus[Result = Any]:
    """A queued or running job has a `stage`, and a finished one a `result` or a `failure`.

    `done` is the completed fraction, from 0 to 1. A key without a job has the default values.
    """

    stage: str | None = None
    done: float = 0.0
    result: Result | None = None
    failure: str | None = None
    ended_at: datetime | None = None


class Job:
    """The argument of a job's function. Calling it reports progress, so it is a `Progress`.

    `cancelled` is set when the runner discards the job.
    """

    def __init__(self, stage: str, closing: threading.Event, progress: Progress) -> None:
        self.status: JobStatus = JobStatus(stage)
        self.cancelled = threading.Event()
        self.finished = threading.Event()
        self.requested_at_s = time.monotonic()
        self._closing = closing
        self._progress = progress

    def __call__(self, stage: str, done: float) -> None:
        """Report progress. Raise `UnavailableError` if the job should stop."""
        self.check_cancelled()
        self.status = JobStatus(stage, done)
        self._progress(stage, done)

    def check_cancelled(self) -> None:
        """Raise `UnavailableError` if the job was discarded or the application is closing."""
        if self._closing.is_set():
            raise UnavailableError("The server is stopping.")
        if self.cancelled.is_set():
            raise UnavailableError("The job was cancelled.")


class JobRunner:
    """The latest job of each key. `start` runs a job again, and `get_or_start` reuses its result.

    Args:
        closing: set when the application closes, which stops each job at its next report.
        max_workers: how many background jobs run at once. The others are queued.
        max_jobs: how many jobs `get_or_start` keeps. It discards the least recently requested.
        abandon_after_s: `get_or_start` discards an unfinished job not requested for this long.
        daemon: False makes the process wait for running jobs. Use it for jobs that run native
            code in their thread, since the interpreter can abort if it exits during such a call.
    """

    def __init__(
        self,
        closing: threading.Event,
        *,
        max_workers: int | None = None,
        max_jobs: int | None = None,
        abandon_after_s: float | None = None,
        daemon: bool = True,
    ) -> None:
        self._closing = closing
        self._worker_slots = threading.Semaphore(max_workers) if max_workers else nullcontext()
        self._initial_stage = QUEUED_STAGE if max_workers else STARTING_STAGE
        self._max_jobs = max_jobs
        self._abandon_after_s = abandon_after_s
        self._daemon = daemon
        self._lock = threading.RLock()
        # Least recently requested first.
        self._jobs: dict[Hashable, Job] = {}
        self._version: Hashable = None

    def get_status(self, key: Hashable) -> JobStatus:
        """Return the status of the latest job of `key`."""
        with self._lock:
            job = self._jobs.get(key)
        return job.status if job else JobStatus()

    def start(self, key: Hashable, work: Callable[[Job], object]) -> None:
        """Run `work` in a background thread, unless a job of `key` is queued or running."""
        with self._lock:
            if self.get_status(key).stage is None:
                self._start_thread(self._add_job(key), work)

    def run[Result](
        self, key: Hashable, work: Callable[[Job], Result], progress: Progress = ignore_progress
    ) -> Result:
        """Run `work` in the calling thread as the job of `key`, and return or raise as it does."""
        return _execute(self._add_job(key, progress), work)

    def get_or_start[Result](
        self,
        key: Hashable,
        work: Callable[[Job], Result],
        *,
        version: Hashable = None,
        retry: bool = False,
        inline: bool = False,
    ) -> JobStatus[Result]:
        """Return the status of the job of `key`, after starting `work` if there is none.

        A `version` other than the last call's discards all jobs. A failure is kept until `retry`,
        so that polling costs nothing. With `inline`, a new job runs in the calling thread, and its
        error is raised and not kept.
        """
        with self._lock:
            if version != self._version:
                self._version = version
                for outdated_key in list(self._jobs):
                    self.discard(outdated_key)
            job = self._jobs.pop(key, None)
            if job is None or (retry and job.status.failure):
                job, is_new = self._add_job(key), True
            else:
                self._jobs[key], job.requested_at_s, is_new = job, time.monotonic(), False
            self._evict_jobs()
        if is_new and inline:
            try:
                _execute(job, work)
            except BaseException:
                self.discard(key)
                raise
        elif is_new:
            self._start_thread(job, work)
        return job.status

    def wait(self, key: Hashable, timeout_s: float) -> bool:
        """Wait up to `timeout_s` for the job of `key`. Return False if it is still unfinished."""
        with self._lock:
            job = self._jobs.get(key)
        return job is None or job.finished.wait(timeout_s)

    def discard(self, key: Hashable) -> None:
        """Remove the job of `key`, if any, and cancel it."""
        with self._lock:
            if job := self._jobs.pop(key, None):
                job.cancelled.set()

    def _add_job(self, key: Hashable, progress: Progress = ignore_progress) -> Job:
        with self._lock:
            job = self._jobs[key] = Job(self._initial_stage, self._closing, progress)
        return job

    def _evict_jobs(self) -> None:
        for key, job in list(self._jobs.items()):
            is_over_limit = self._max_jobs is not None and len(self._jobs) > self._max_jobs
            is_abandoned = (
                self._abandon_after_s is not None
                and not job.finished.is_set()
                and time.monotonic() - job.requested_at_s > self._abandon_after_s
            )
            if is_over_limit or is_abandoned:
                self.discard(key)

    def _start_thread(self, job: Job, work: Callable[[Job], object]) -> None:
        def run_job() -> None:
            try:
                with self._worker_slots, suppress(KeyatlasError):
                    _execute(job, work)
            except Exception:
                if not self._closing.is_set():
                    logger.exception("A background job failed")

        threading.Thread(target=run_job, name="job", daemon=self._daemon).start()


def _execute[Result](job: Job, work: Callable[[Job], Result]) -> Result:
    try:
        job.check_cancelled()
        result = work(job)
    except BaseException as error:
        failure = str(error) if isinstance(error, REPORTABLE_ERRORS) else INTERNAL_FAILURE_MESSAGE
        job.status = JobStatus(failure=failure, ended_at=get_utc_now())
        raise
    else:
        job.status = JobStatus(result=result, ended_at=get_utc_now())
        return result
    finally:
        job.finished.set()
