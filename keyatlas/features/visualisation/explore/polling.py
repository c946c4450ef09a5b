"""The status of a view that the Explore page polls for, and the job that computes it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from keyatlas.core.jobs.runner import QUEUED_STAGE, STARTING_STAGE, Job
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.features.visualisation.cache_key import compute_cache_key
from keyatlas.features.visualisation.context import VisualisationContext

FINISHED_STAGE = "Finished"


@dataclass(frozen=True)
class ViewStatus[View]:
    """A job's progress. A finished job has a `view` or a `failure`."""

    stage: str = QUEUED_STAGE
    done: float = 0.0
    view: View | None = None
    failure: str | None = None


def poll_view[View](
    context: VisualisationContext,
    key: Hashable,
    work: Callable[[Job], View],
    *,
    inline: bool = False,
) -> ViewStatus[View]:
    """Return the status of the job for `key`, starting `work` unless its result is cached.

    With `inline`, it runs in the calling thread. A failure is returned once and then discarded, so
    repeating the request retries it.
    """
    status = context.projection_jobs.get_or_start(
        key, work, version=compute_cache_key(context), inline=inline
    )
    if status.failure:
        context.projection_jobs.discard(key)
    if status.stage is None:
        return ViewStatus(FINISHED_STAGE, 1.0, status.result, status.failure)
    return ViewStatus(status.stage, status.done)


def run_in_worker[Result](
    context: VisualisationContext, job: Job, function: Callable[..., Result], *arguments: object
) -> Result:
    """Return `function(*arguments, progress=job)` from a subprocess that ends with `job`."""
    job(STARTING_STAGE, 0.05)
    return run_in_subprocess(
        function, *arguments, progress=job, background=context.serving, cancelled=job.cancelled
    )
