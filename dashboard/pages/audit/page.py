"""The Audit page, for auditors: is the record intact, and what does it say?"""

from datetime import datetime

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.components.downloads import bind_download
from dashboard.components.job_view import show_job_status
from dashboard.pages.audit.trail_view import show_note_form, show_trail
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.formatting import format_count
from keyatlas.core.validation import parse_seq
from keyatlas.features.audit.service.trail import annotate_login, list_login_notes
from keyatlas.features.audit.service.verification import (
    check_head,
    export_head,
    get_verification_status,
    start_verification,
)
from keyatlas.features.verification.service.rederivation import (
    get_rederivation_status,
    rederive_login,
    start_rederivation,
)

_HEAD_KEY = "audit.earlier_head"


def show_page() -> None:
    st.title("Audit")
    if attempt := st.query_params.get("attempt"):
        with st.container(border=True), show_errors():
            _show_decision(attempt)
    chain, decisions = st.columns(2, border=True)
    with chain, show_errors():
        _show_chain_check()
    with decisions, show_errors():
        _show_rederivation()
    show_trail()


def _show_decision(attempt: str) -> None:
    if (seq := parse_seq(attempt)) is None:
        raise InvalidInputError("An attempt is named by its number, as the trail below shows it.")
    st.subheader(f"Attempt {seq}, worked out again", anchor=False)
    check = run_operation(rederive_login, seq)
    login, result = check.login, check.result
    _show_outcome(
        check.is_valid, "The decision holds.", "The decision is not confirmed.", check.description
    )
    for column, label, value in zip(
        st.columns(4),
        ("Stored verdict", "Verdict now", "Stored score", "Score now"),
        (login.verdict, result.verdict, _format_risk(login.score), _format_risk(result.score)),
        strict=True,
    ):
        column.metric(label, value)
    st.caption(
        f"Claimed user: {escape_markdown(login.user or 'unknown')}. "
        f"Received {format_local_time(login.received_at)}."
    )
    for note in run_operation(list_login_notes, seq):
        st.text(f"{note.actor}, {format_local_time(note.at)}: {(note.details or {}).get('note')}")
    show_note_form("attempt", lambda note: run_operation(annotate_login, seq, note))


def _show_chain_check() -> None:
    st.subheader("Is the record intact?", anchor=False)
    st.caption(
        "Finds edited, removed and reordered records, attempts, decisions, models and settings. "
        "A cut-off end or a wholly rewritten trail shows only against a head that you kept."
    )
    earlier = st.text_input("An earlier head (optional)", placeholder="1234:9f86d0…")

    def verify() -> ActionResult:
        if head := earlier.strip():
            run_operation(check_head, head)  # refuses a malformed head
        run_operation(start_verification)
        return ActionResult(on_success=lambda: st.session_state.update({_HEAD_KEY: head}))

    with st.container(horizontal=True):
        show_action_button("Verify the trail", verify, type="primary")
        st.download_button(
            "Export the head",
            bind_download(export_head),
            "keyatlas-head.txt",
            on_click="ignore",
            icon=":material/download:",
            help="Keep it where this server's administrators cannot change it.",
        )
    status = show_job_status(get_verification_status)
    if report := status.result:
        details = f"{format_count(report.records, 'record')}, {report.emptied:,} erased or expired."
        head = st.session_state.get(_HEAD_KEY)
        head_problem = run_operation(check_head, head) if head else None
        if report.intact and head_problem:
            details = f"{head_problem} The trail is consistent in itself: {details}"
            st.warning(
                f"**Your head was not found.** {escape_markdown(details)}", icon=":material/help:"
            )
        else:
            if head and report.intact:
                details += f" It still holds head {head.partition(':')[0]}."
            _show_outcome(
                report.intact, "The trail is intact.", "The trail is NOT intact.", details
            )
        if report.problems:
            st.text("\n".join(report.problems))
        _show_check_time(status.ended_at)


def _show_rederivation() -> None:
    st.subheader("Do the decisions hold?", anchor=False)
    st.caption(
        "Works each decision out again from the model, profile and thresholds in force then. "
        "Those whose inputs have since been deleted were checked just before."
    )
    st.text_input(
        "One decision, by its attempt's number",
        key="attempt-number",
        placeholder="Type it and press Enter",
        on_change=lambda: st.query_params.update(
            attempt=st.session_state["attempt-number"].strip()
        ),
    )

    def rederive() -> str:
        run_operation(start_rederivation)
        return ""

    show_action_button("Re-derive all decisions", rederive)
    status = show_job_status(get_rederivation_status)
    if report := status.result:
        details = " ".join(report.describe())
        _show_outcome(
            report.is_valid, "Every decision holds.", "NOT every decision holds.", details
        )
        _show_check_time(status.ended_at)


def _show_outcome(is_success: bool, success_title: str, failure_title: str, details: str) -> None:
    if is_success:
        st.success(
            f"**{success_title}** {escape_markdown(details)}", icon=":material/check_circle:"
        )
    else:
        st.error(f"**{failure_title}** {escape_markdown(details)}", icon=":material/report:")


def _show_check_time(checked_at: datetime | None) -> None:
    if checked_at:
        st.caption(f"Checked {format_local_time(checked_at)}.")


def _format_risk(score: float | None) -> str | None:
    return None if score is None else f"{score:.3f}"
