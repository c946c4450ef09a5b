"""The Evidence page, for auditors: a period's cases, their reviews, and a sealed export."""

import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePath

import streamlit as st

from dashboard.components.link_table import Cell, format_risk, show_link_table
from dashboard.components.periods import prompt_date_range
from dashboard.components.prepared_export import get_prepared_export, show_prepare_button
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time, get_viewer_timezone
from keyatlas.core.formatting import format_count
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.audit.evidence.reader import CAUSES, MAX_SAMPLE_SIZE
from keyatlas.features.audit.evidence.schemas import (
    STATE_TITLES,
    AttemptEvidence,
    EvidenceOverview,
    EvidenceQuery,
)
from keyatlas.features.audit.evidence.seal import CSV_NAME, PARQUET_NAME, REPORT_NAME
from keyatlas.features.audit.service.evidence import (
    export_evidence,
    list_reviewers,
    read_evidence,
    sample_accepted,
)
from keyatlas.features.review.labels import CAUSE_TITLES, UNKNOWN_USER_LABEL, format_duration
from keyatlas.features.review.schemas import CaseView, format_attempt_path, format_rederivation_path

DEFAULT_DAYS = 30
PAGE_SIZE = 100
SEED_COUNT = 1_000_000
_DOWNLOADS = {
    REPORT_NAME: ("HTML report", "text/html"),
    CSV_NAME: ("CSV", "text/csv"),
    PARQUET_NAME: ("Parquet", "application/vnd.apache.parquet"),
}
_EXPORT_KEY = "evidence.export"
Row = dict[str, Cell | str | None]


@dataclass(frozen=True)
class _ExportDescription:
    head: str
    prepared_at: datetime

    def make_file_name(self, sealed_name: str) -> str:
        """Return `sealed_name` with the date and the head's record number, which is unique."""
        path = PurePath(sealed_name)
        return f"{path.stem}-{self.prepared_at:%Y%m%d}-{self.head.partition(':')[0]}{path.suffix}"


def show_page() -> None:
    st.title("Evidence")
    query = _prompt_query()
    with show_errors():
        overview = run_operation(read_evidence, query, limit=PAGE_SIZE)
        _show_totals(overview)
        cases, sample, gaps, export = st.tabs(
            ["Cases", "Sample of accepted logins", "Outages and snoozes", "Export"],
            key="evidence.tab",
            on_change="rerun",
        )
        with cases:
            _show_cases(overview)
        with sample:
            query = _prompt_sample(query)
            if sample.open:
                _show_sample(query, overview.totals.logins["accepted"])
        with gaps:
            _show_coverage_gaps(overview)
        with export, show_errors():
            _show_export(query, overview)


def _prompt_query() -> EvidenceQuery:
    with st.container(horizontal=True):
        start, end = prompt_date_range(DEFAULT_DAYS)
        user = st.text_input("User", placeholder="Everyone")
        reviewer = st.selectbox(
            "Reviewer",
            run_operation(list_reviewers),
            None,
            placeholder="Anyone",
            key="evidence.reviewer",
        )
        states = st.multiselect(
            "Outcome", STATE_TITLES, format_func=STATE_TITLES.__getitem__, placeholder="Any"
        )
        causes = st.multiselect(
            "Cause", CAUSES, format_func=CAUSE_TITLES.__getitem__, placeholder="Any"
        )
    people = user.strip() or None, reviewer
    return EvidenceQuery(
        start, end, get_viewer_timezone().key, *people, tuple(states), tuple(causes)
    )


def _show_totals(overview: EvidenceOverview) -> None:
    totals = overview.totals
    metrics = {
        "Cases": f"{totals.cases:,}",
        "Not reviewed": f"{totals.unreviewed:,}",
        "Impostors": f"{totals.by_state['impostor']:,}",
        "Median time to review": format_duration(totals.median_wait_s) or "–",
        "Login attempts": f"{sum(totals.logins.values()):,}",
    }
    for column, (label, value) in zip(st.columns(len(metrics)), metrics.items(), strict=True):
        column.metric(label, value, border=True)
    query = overview.query
    sentences = [
        f"Times are in {query.zone}.",
        f"The period has {format_count(len(overview.outages), 'outage')} and "
        f"{format_count(len(overview.snoozes), 'snooze')}.",
    ]
    if query.start < overview.kept_since:
        sentences.append(
            f"Logins before {format_local_time(overview.kept_since)} may have expired."
        )
    st.caption(escape_markdown(" ".join(sentences)))


def _show_cases(overview: EvidenceOverview) -> None:
    cases, pages = overview.cases, -(-overview.totals.cases // PAGE_SIZE)
    if not cases:
        st.info("No case matches. Widen the period, or clear a filter.")
        return
    if pages > 1 and (page := st.number_input(f"Page, of {pages:,}", 1, pages, width=200)) > 1:
        offset = (page - 1) * PAGE_SIZE
        cases = (
            run_operation(read_evidence, overview.query, limit=PAGE_SIZE, offset=offset).cases
            or cases
        )
    show_link_table("Cases", [_build_case_row(case) for case in cases], key="cases")


def _build_case_row(case: CaseView) -> Row:
    earlier = f" (was {case.outcome})" if case.outcome and case.outcome != case.state else ""
    scored = case.risk is not None
    return {
        "Case": Cell(str(case.seq), case.path),
        "Raised": format_local_time(case.raised_at),
        "User": case.user or UNKNOWN_USER_LABEL,
        "Cause": CAUSE_TITLES[case.cause] + ", provisional" * case.provisional,
        "Risk": format_risk(case.risk),
        "Outcome": STATE_TITLES[case.state] + earlier,
        "Reviewer": case.reviewer,
        "Time to review": format_duration(case.time_to_review_s),
        "Decision": Cell("Re-derive", format_rederivation_path(case.alarm_seq)) if scored else None,
    }


def _prompt_sample(query: EvidenceQuery) -> EvidenceQuery:
    first_seed = st.session_state.setdefault("evidence.seed", secrets.randbelow(SEED_COUNT))
    with st.container(horizontal=True):
        size = st.number_input("Size", 0, MAX_SAMPLE_SIZE, query.sample_size, width=200)
        hint = "The same seed draws the same sample from the same period."
        seed = st.number_input("Seed", 0, value=first_seed, help=hint, width=200)
    return replace(query, sample_size=size, seed=seed)


def _show_sample(query: EvidenceQuery, accepted_count: int) -> None:
    if sample := run_operation(sample_accepted, query):
        st.caption(
            f"{len(sample):,} of {accepted_count:,} accepted attempts. Exports include them."
        )
        show_link_table(
            "Sample", [_build_sample_row(evidence) for evidence in sample], key="sample"
        )
    else:
        st.info("The sample is empty. Widen the period, or raise its size.")


def _build_sample_row(evidence: AttemptEvidence) -> Row:
    login, case = evidence.login, evidence.case
    return {
        "Attempt": Cell(str(login.seq), format_attempt_path(login.seq)),
        "Received": format_local_time(login.received_at),
        "User": login.user,
        "Risk": format_risk(login.judged_score),
        "Source": login.source,
        "Device": login.device,
        "Outcome": STATE_TITLES[case.state] if case else None,
        "Decision": Cell("Re-derive", format_rederivation_path(login.seq)),
    }


def _show_coverage_gaps(overview: EvidenceOverview) -> None:
    st.subheader("Outages", anchor=False)
    outages: list[Row] = [
        {
            "From": format_local_time(outage.began_at),
            "Until": format_local_time(outage.ended_at),
            "Length": format_duration(outage.seconds),
            "Why": outage.sentence,
        }
        for outage in overview.outages
    ]
    _show_table("The server ran throughout.", "Outages", outages)
    st.subheader("Snoozes", anchor=False)
    snoozes: list[Row] = [
        {
            "User": snooze.user,
            "From": format_local_time(snooze.began_at),
            "Until": format_local_time(snooze.ends_at),
            "By": snooze.by,
            "Why": snooze.note,
        }
        for snooze in overview.snoozes
    ]
    _show_table("Nobody was snoozed.", "Snoozes", snoozes)


def _show_table(empty_message: str, label: str, rows: list[Row]) -> None:
    if rows:
        show_link_table(label, rows, key=label)
    else:
        st.write(empty_message)


def _show_export(query: EvidenceQuery, overview: EvidenceOverview) -> None:
    st.write(
        f"Exports {format_count(overview.totals.cases, 'case')} and the sample, with names and "
        "timings, as a report that needs no network and as two tables. "
        "The export goes on the audit trail."
    )

    def export() -> tuple[_ExportDescription, dict[str, bytes]]:
        result = run_operation(export_evidence, query, get_server_context().url)
        return _ExportDescription(result.head, datetime.now(get_viewer_timezone())), result.files

    show_prepare_button("Prepare the export", _EXPORT_KEY, export, type="primary")
    if prepared := get_prepared_export(_EXPORT_KEY):
        _show_downloads(prepared.description, prepared.content)


def _show_downloads(description: _ExportDescription, files: dict[str, bytes] | None) -> None:
    st.caption(f"Prepared {format_local_time(description.prepared_at)}, with the filters set then.")
    if files is None:
        st.info("A user was erased since, so the files are withdrawn. Prepare the export again.")
    else:
        with st.container(horizontal=True):
            for name, (label, mime) in _DOWNLOADS.items():
                file_name = description.make_file_name(name)
                st.download_button(
                    label,
                    files[name],
                    file_name,
                    mime,
                    on_click="ignore",
                    icon=":material/download:",
                )
    st.write("Note this head apart from the files. With it and all three, anyone can check them:")
    report_name = description.make_file_name(REPORT_NAME)
    command = f"keyatlas evidence verify {report_name} --head {description.head}"
    st.code(command, language=None, wrap_lines=True)
