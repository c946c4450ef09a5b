"""Operations that verify the audit hash chain, and the rows and model files that it covers."""

import re
from dataclasses import replace

from keyatlas.core.context import AppContext
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.snapshot_read import run_snapshot_read
from keyatlas.features.verification.model_files import ModelFiles
from model.progress import Progress, ignore_progress
from store import models
from store.audit import chain
from store.audit.chain import ChainHead
from store.audit.verification import ChainReport, find_head_problem, verify_chain
from store.database import Cursor

_JOB_KEY = "verification"


@operation(STAFF)
def export_head(context: AppContext, actor: Actor) -> str:
    """Return the head of the hash chain as `SEQ:HEX`, to be stored off this machine."""
    with context.database.read() as cursor:
        return str(chain.get_chain_head(cursor))


@operation(STAFF)
def verify_trail(
    context: AppContext,
    actor: Actor,
    earlier_head: str | None = None,
    *,
    progress: Progress = ignore_progress,
) -> ChainReport:
    """Verify the chain, optionally against `earlier_head`, and return the problems found."""
    head = None if earlier_head is None else _parse_head(earlier_head)
    with context.database.read() as cursor:
        record_count = chain.get_chain_head(cursor).seq
    return run_snapshot_read(context, _verify, head, rows=record_count, progress=progress)


@operation(STAFF)
def check_head(context: AppContext, actor: Actor, earlier_head: str) -> str | None:
    """Return why the trail does not hold `earlier_head`, or None. Does not verify the chain."""
    head = _parse_head(earlier_head)
    with context.database.read() as cursor:
        return find_head_problem(cursor, head)


@operation(STAFF)
def start_verification(context: AppContext, actor: Actor) -> None:
    """Start verifying the chain. All staff see the result, so it takes no input from one."""
    context.jobs.start(_JOB_KEY, lambda job: verify_trail(context, actor, progress=job))


@operation(STAFF)
def get_verification_status(context: AppContext, actor: Actor) -> JobStatus:
    """Return the state of the latest verification. Its result is a `ChainReport`."""
    return context.jobs.get_status(_JOB_KEY)


def _verify(
    data_directory: DataDirectory, cursor: Cursor, head: ChainHead | None, progress: Progress
) -> ChainReport:
    record_count = chain.get_chain_head(cursor).seq
    report = verify_chain(
        cursor, head, lambda seq: progress("Checking the trail", seq / record_count)
    )
    damaged = [
        f"The files of model {version.number} were edited or removed."
        for version in models.list_model_versions(cursor)
        if version.is_on_disk and not ModelFiles.from_version(data_directory, version).is_intact
    ]
    return replace(report, problems=(*report.problems, *damaged))


def _parse_head(head: str) -> ChainHead:
    if match := re.fullmatch(r"([0-9]{1,18}):([0-9a-fA-F]{64})", head.strip()):
        return ChainHead(int(match[1]), bytes.fromhex(match[2]))
    raise InvalidInputError(
        "A head is a number, a colon and 64 hex digits, as `keyatlas audit head` prints."
    )
