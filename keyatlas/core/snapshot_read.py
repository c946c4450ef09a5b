"""Reads a large part of the database without slowing logins."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from keyatlas.core.context import AppContext
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.engine_selection import open_database
from keyatlas.core.jobs.worker import run_in_subprocess
from model.progress import Progress

# Reading more rows than this in the server would hold the GIL long enough to delay logins.
MAX_IN_PROCESS_ROWS = 2000


def run_snapshot_read[Result](
    context: AppContext, job: Callable[..., Result], *arguments: Any, rows: int, progress: Progress
) -> Result:
    """Return `job(data_directory, cursor, *arguments, progress=...)`, run on one snapshot.

    `rows` estimates how many it reads. Above `MAX_IN_PROCESS_ROWS`, a server runs it in a worker,
    so `job` must be importable. On DuckDB, which one process opens, the worker reads a copy.
    """
    data_directory = context.data_directory
    with context.maintenance_lock:
        if not context.serving or rows <= MAX_IN_PROCESS_ROWS:
            with context.database.read() as cursor:
                return job(data_directory, cursor, *arguments, progress=progress)
        with TemporaryDirectory(dir=data_directory.scratch) as directory:
            source = data_directory
            if not context.cluster:
                progress("Taking a snapshot", 0.0)
                source = DataDirectory(Path(directory))
                context.database.export_snapshot(source.database)
            result: Result = run_in_subprocess(
                _run_on_snapshot,
                source,
                job,
                data_directory,
                arguments,
                progress=progress,
                background=True,
                cancelled=context.closing,
            )
    return result


def _run_on_snapshot[Result](
    source: DataDirectory,
    job: Callable[..., Result],
    data_directory: DataDirectory,
    arguments: tuple[Any, ...],
    progress: Progress,
) -> Result:
    with closing(open_database(source)) as database, database.read() as cursor:
        return job(data_directory, cursor, *arguments, progress=progress)
