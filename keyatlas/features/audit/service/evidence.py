"""Operations that list, sample and export the evidence of a period."""

from dataclasses import dataclass

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.audit.evidence.reader import EvidenceReader
from keyatlas.features.audit.evidence.rendering import render_evidence
from keyatlas.features.audit.evidence.schemas import (
    AttemptEvidence,
    EvidenceBundle,
    EvidenceOverview,
    EvidenceQuery,
)
from keyatlas.features.audit.evidence.seal import REPORT_NAME, Seal, compute_file_digests
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.service.cases import open_case_snapshot
from model.progress import Progress, ignore_progress
from store.audit import chain
from store.audit.chain import AuditKind
from store.review import case_states

MAX_EXPORTED_ATTEMPTS = 100_000


@dataclass(frozen=True)
class EvidenceExport:
    """The files by name, and the head of the audit trail that seals them."""

    files: dict[str, bytes]
    head: str


@operation(STAFF)
def read_evidence(
    context: ReviewContext, actor: Actor, query: EvidenceQuery, *, limit: int = 200, offset: int = 0
) -> EvidenceOverview:
    """Return one page of matching cases, newest first, with totals over all of them."""
    with open_case_snapshot(context) as cursor:
        return EvidenceReader(context, cursor, query).read_overview(limit, offset)


@operation(STAFF)
def list_reviewers(context: ReviewContext, actor: Actor) -> list[str]:
    """Return the reviewers as cases display them. Each is a valid `EvidenceQuery.reviewer`."""
    with open_case_snapshot(context) as cursor:
        reviewer_ids = case_states.list_reviewer_ids(cursor)
    return sorted(set(map(context.config.get_label, reviewer_ids)), key=str.casefold)


@operation(STAFF)
def count_erasures(context: ReviewContext, actor: Actor) -> int:
    """Return the number of erasures. When it changes, a prepared export must be dropped."""
    return len(context.config.tables.erasures)


@operation(STAFF)
def sample_accepted(
    context: ReviewContext, actor: Actor, query: EvidenceQuery
) -> list[AttemptEvidence]:
    """Return a seeded random sample of the period's accepted logins."""
    with open_case_snapshot(context) as cursor:
        sample = EvidenceReader(context, cursor, query).sample_accepted()
    context.timing_access.record_logins(actor, [item.login for item in sample])
    return sample


@operation(STAFF)
def export_evidence(
    context: ReviewContext,
    actor: Actor,
    query: EvidenceQuery,
    site_url: str,
    *,
    progress: Progress = ignore_progress,
) -> EvidenceExport:
    """Return the report, CSV and Parquet files, sealed by one audit record.

    Links in the files begin with `site_url`.
    """
    # Held until the export is on record, so that an erasure meanwhile has it on its receipt.
    with context.maintenance_lock:
        return _export(context, actor, query, site_url, progress)


def _export(
    context: ReviewContext, actor: Actor, query: EvidenceQuery, site_url: str, progress: Progress
) -> EvidenceExport:
    progress("Gathering the evidence", 0.0)
    with open_case_snapshot(context) as cursor:
        reader = EvidenceReader(context, cursor, query)
        if (attempt_count := reader.compute_totals().tries) > MAX_EXPORTED_ATTEMPTS:
            raise InvalidInputError(
                f"These cases hold {attempt_count:,} attempts, and one export takes "
                f"{MAX_EXPORTED_ATTEMPTS:,}. "
                "Export the period in parts."
            )
        overview = reader.read_overview(MAX_EXPORTED_ATTEMPTS)
        bundle = EvidenceBundle(
            overview=overview,
            attempts=reader.load_case_attempts(overview.cases),
            steps=reader.load_case_steps(overview.cases),
            sample=reader.sample_accepted(),
            made_by=context.config.get_label(actor.id),
            site_url=site_url,
            from_demo=context.demo.state is not None,
        )
    rendered = run_in_subprocess(
        render_evidence, bundle, progress=progress, background=True, cancelled=context.closing
    )
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        previous = chain.get_chain_head(unit_of_work.cursor)
        unit_of_work.add_audit_event(
            AuditKind.EXPORT,
            reader.user_id,
            what="evidence",
            start=query.start,
            end=query.end,
            states=query.states,
            causes=query.causes,
            reviewers=reader.reviewer_ids,
            cases=len(overview.cases),
            sampled=len(bundle.sample),
            seed=query.seed,
            sha256=compute_file_digests({REPORT_NAME: rendered.report, **rendered.tables}),
        )
        unit_of_work.flush()
        [record] = chain.search_records(unit_of_work.cursor, 1, before_seq=previous.seq + 2)
    seal = Seal.from_record(record, previous)
    return EvidenceExport(
        {REPORT_NAME: rendered.report + seal.line, **rendered.tables}, str(seal.head)
    )
