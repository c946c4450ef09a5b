"""Operations that re-derive past decisions, and attest them before their inputs are deleted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.formatting import format_count
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.names import format_name_list
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.snapshot_read import run_snapshot_read
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.decision_replayer import (
    SCORE_TOLERANCE,
    DecisionReplayer,
    Rederivation,
    RederivationOutcome,
)
from keyatlas.features.verification.login_view import LoginView, get_login
from model.progress import Progress, ignore_progress
from store import attempts
from store.attempts import Decision
from store.audit import chain
from store.audit.chain import AuditKind, AuditRecord
from store.database import Cursor
from store.rows import get_last_seq

_JOB_KEY = "re-derivation"
_OUTCOME_DESCRIPTIONS = {
    RederivationOutcome.MATCHES: (
        f"It gives the same verdict, and the same score to within {SCORE_TOLERANCE}."
    ),
    RederivationOutcome.DIFFERS: (
        "It gives another result: the decision or its inputs have been changed."
    ),
    RederivationOutcome.UNSCORED: (
        "The attempt was not scored, so there is nothing to work out again."
    ),
    RederivationOutcome.MODEL_GONE: "Its model has been deleted.",
    RederivationOutcome.MODEL_DAMAGED: "The files of its model are damaged.",
    RederivationOutcome.INPUTS_EXPIRED: (
        "Earlier logins that it relied on have expired, or were deleted with a replaced password."
    ),
}


@dataclass(frozen=True)
class DecisionCheck:
    """A login with the result of re-deriving its decision."""

    login: LoginView
    result: Rederivation
    # The seq of the audit record that attested a match while the inputs were still stored.
    attested_in: int | None

    @property
    def is_valid(self) -> bool:
        """Whether the decision matches, was attested, or was never scored."""
        return self.result.outcome in (
            RederivationOutcome.MATCHES,
            RederivationOutcome.UNSCORED,
        ) or bool(self.attested_in)

    @property
    def description(self) -> str:
        """The outcome, as text for users."""
        description = _OUTCOME_DESCRIPTIONS[self.result.outcome]
        attestation = f" It matched when it was re-derived for audit record {self.attested_in}."
        return description + attestation if self.attested_in else description


@dataclass(frozen=True)
class RederivationReport:
    """Counts of the decisions that passed, and the seqs of those that did not."""

    # The seq of the latest decision at the time of the run.
    through: int
    matched: int
    attested: int
    differing: tuple[int, ...]
    unchecked: tuple[int, ...]

    @property
    def is_valid(self) -> bool:
        """Whether every decision matches or was attested."""
        return not self.differing and not self.unchecked

    def describe(self) -> list[str]:
        """Return the report as lines of text for users."""
        lines = [
            f"Worked out again with the same result: {format_count(self.matched, 'decision')}."
        ]
        if self.attested:
            lines.append(f"Matched before their model or inputs were deleted: {self.attested:,}.")
        if self.differing:
            lines.append(f"Gave another result: {_format_seqs(self.differing)}.")
        if self.unchecked:
            lines.append(f"Cannot be checked, and never were: {_format_seqs(self.unchecked)}.")
        return lines


def _format_seqs(seqs: Sequence[int]) -> str:
    return f"{len(seqs):,} (attempt numbers {format_name_list([str(seq) for seq in seqs], 20)})"


@operation(STAFF)
def rederive_login(
    context: VerificationContext, actor: Actor, reference: str | int
) -> DecisionCheck:
    """Re-derive the login whose client id (str) or sequence number (int) is `reference`."""
    with context.database.read() as cursor:
        login = get_login(cursor, reference)
        result = DecisionReplayer(context.data_directory, cursor).replay_login(login)
        attested_in = _Attestations(cursor).find_record_seq(result)
    return DecisionCheck(LoginView.from_login(login, context.config), result, attested_in)


@operation(STAFF)
def rederive_all(
    context: VerificationContext, actor: Actor, *, progress: Progress = ignore_progress
) -> RederivationReport:
    """Re-derive every stored decision, and return the report."""
    return run_snapshot_read(
        context, _rederive_after, 0, rows=context.last_login_seq, progress=progress
    )


@operation(STAFF)
def start_rederivation(context: VerificationContext, actor: Actor) -> None:
    """Start `rederive_all` as a background job, unless it is running."""
    context.jobs.start(_JOB_KEY, lambda job: rederive_all(context, actor, progress=job))


@operation(STAFF)
def get_rederivation_status(context: VerificationContext, actor: Actor) -> JobStatus:
    """Return the status of that job. Its result is a `RederivationReport`."""
    return context.jobs.get_status(_JOB_KEY)


def attest_decisions(
    context: VerificationContext, actor: Actor, progress: Progress = ignore_progress
) -> None:
    """Re-derive the decisions since the latest attestation, and audit the outcome."""
    with context.maintenance_lock:
        with context.database.read() as cursor:
            latest_record = chain.find_latest_record(cursor, AuditKind.ATTESTATION)
            after_seq = latest_record.details.get("through", 0) if latest_record else 0
            pending_count = get_last_seq(cursor, Decision) - after_seq
        if pending_count <= 0:
            return
        report = run_snapshot_read(
            context, _rederive_after, after_seq, rows=pending_count, progress=progress
        )
        with context.begin_unit_of_work(actor) as unit_of_work:
            unit_of_work.add_audit_event(
                AuditKind.ATTESTATION,
                after=after_seq,
                through=report.through,
                matched=report.matched,
                differing=report.differing,
                unchecked=report.unchecked,
                tolerance=SCORE_TOLERANCE,
            )


def _rederive_after(
    data_directory: DataDirectory, cursor: Cursor, after_seq: int, progress: Progress
) -> RederivationReport:
    replayer, attestations = DecisionReplayer(data_directory, cursor), _Attestations(cursor)
    user_ids = attempts.list_users_scored_after(cursor, after_seq)
    counts: Counter[str] = Counter()
    differing, unchecked = [], []
    for index, user_id in enumerate(user_ids):
        progress("Re-deriving decisions", index / len(user_ids))
        for result in replayer.replay_user(user_id, after_seq):
            if result.outcome == RederivationOutcome.MATCHES:
                counts["matched"] += 1
            elif result.outcome == RederivationOutcome.DIFFERS:
                differing.append(result.seq)
            elif attestations.find_record_seq(result):
                counts["attested"] += 1
            else:
                unchecked.append(result.seq)
    return RederivationReport(
        through=get_last_seq(cursor, Decision),
        matched=counts["matched"],
        attested=counts["attested"],
        differing=tuple(sorted(differing)),
        unchecked=tuple(sorted(unchecked)),
    )


class _Attestations:
    def __init__(self, cursor: Cursor) -> None:
        records: list[AuditRecord] = chain.list_records_by_kind(cursor, AuditKind.ATTESTATION)
        self._ranges = [
            (
                record.seq,
                details["after"],
                details["through"],
                {*details["differing"], *details["unchecked"]},
            )
            for record in records
            if (details := record.details)
        ]

    def find_record_seq(self, result: Rederivation) -> int | None:
        """Return the seq of the attestation that covers `result`, or None.

        An attestation counts only for a decision whose inputs were deleted deliberately.
        """
        if result.outcome not in (
            RederivationOutcome.MODEL_GONE,
            RederivationOutcome.INPUTS_EXPIRED,
        ):
            return None
        for record_seq, after_seq, through_seq, failed_seqs in self._ranges:
            if after_seq < result.seq <= through_seq and result.seq not in failed_seqs:
                return record_seq
        return None
