"""Renders an evidence bundle as files. Runs in a worker process, since large periods are slow."""

from dataclasses import dataclass

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from keyatlas.core.formatting import format_count
from keyatlas.features.audit.evidence import tables
from keyatlas.features.audit.evidence.schemas import STATE_TITLES, EvidenceBundle
from keyatlas.features.audit.evidence.seal import CSV_NAME, PARQUET_NAME, compute_file_digests
from keyatlas.features.review import labels, schemas
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS
from model.progress import Progress

_TEMPLATES = Environment(
    loader=ChoiceLoader(
        [
            PackageLoader("keyatlas.features.audit.evidence"),
            PackageLoader("keyatlas.features.training.report"),
        ]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(duration=labels.format_duration, thousands="{:,}".format)
_TEMPLATES.globals.update(
    labels=labels,
    format_count=format_count,
    state_titles=STATE_TITLES,
    reason_descriptions=REASON_DESCRIPTIONS,
    attempt_path=schemas.format_attempt_path,
    rederivation_path=schemas.format_rederivation_path,
)


@dataclass(frozen=True)
class RenderedEvidence:
    """`report` still lacks its last line, the seal."""

    report: bytes
    tables: dict[str, bytes]


def render_evidence(bundle: EvidenceBundle, progress: Progress) -> RenderedEvidence:
    """Return the HTML report, still unsealed, and the CSV and Parquet tables by file name."""
    progress("Writing the tables", 0.3)
    table = tables.build_attempt_table(bundle)
    files = {
        CSV_NAME: tables.encode_csv(table, bundle.overview.query.zone),
        PARQUET_NAME: tables.encode_parquet(table, bundle),
    }
    progress("Writing the report", 0.7)
    report = _TEMPLATES.get_template("evidence.html").render(
        vars(bundle) | vars(bundle.overview), digests=compute_file_digests(files), rows=len(table)
    )
    return RenderedEvidence(report.encode(), files)
