"""The panel beside the queue: a login session, an incident, or the checked rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import streamlit as st

from dashboard.components.attempt_view import show_attempt
from dashboard.pages.review.decision_form import ReviewSubject, show_decision_form
from dashboard.pages.review.dialogs import open_snoozes
from dashboard.pages.review.queue import QueueView, build_case_row, clear_checked_targets, show_rows
from dashboard.pages.review.selection import (
    ATTEMPT,
    INCIDENT,
    SESSION,
    Target,
    advance_selection,
    open_target,
)
from dashboard.session import can_run, run_operation
from dashboard.text import escape_markdown, format_local_time, get_viewer_timezone
from keyatlas.core.formatting import format_count
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.review.labels import CAUSE_DESCRIPTIONS, UNKNOWN_USER_LABEL
from keyatlas.features.review.schemas import (
    CaseView,
    StepView,
    format_attempt_path,
    format_session_path,
)
from keyatlas.features.review.service.cases import (
    SessionDetail,
    read_cases,
    read_incident,
    read_session,
)
from keyatlas.features.review.service.reviews import MAX_BATCH_SIZE, review_sessions
from keyatlas.features.review.service.snoozes import snooze_user
from keyatlas.features.verification.login_view import LoginView

MAX_INCIDENT_STEP_COUNT = 10
MAX_PILL_COUNT = 6


def show_session(target: Target, detail: SessionDetail, *, is_editable: bool) -> None:
    """Draw a session with its history and one attempt, and the form if `is_editable`."""
    case = detail.case
    seq = case.seq if case else detail.logins[0].seq
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(
            escape_markdown(detail.user or UNKNOWN_USER_LABEL), anchor=False, width="stretch"
        )
        can_snooze = can_run(snooze_user) and not detail.refusal
        if detail.user and can_snooze:
            st.button("Snooze", icon=":material/snooze:", on_click=open_snoozes, args=[detail.user])
        links = st.popover("Link", icon=":material/link:")
    st.write(" ".join(_describe_session(detail)))
    if detail.incident:
        st.button(
            f"Part of incident {detail.incident.seq}: {detail.incident.title.lower()}",
            icon=":material/stacks:",
            type="tertiary",
            on_click=open_target,
            args=[Target(INCIDENT, detail.incident.seq)],
        )
    if detail.refusal:
        st.info(detail.refusal, icon=":material/block:")
    elif is_editable:
        on_reviewed = partial(advance_selection, case.incident_seq if case else None)
        seqs, cases = [detail.logins[-1].seq], [case] if case else []
        key = Target(SESSION, seq).key
        show_decision_form(ReviewSubject(key, seqs, cases, detail.seen_through, on_reviewed))
    for step in detail.steps:
        _show_step(step)
    attempt_seq = _select_attempt(target, detail.logins, case.tries if case else len(detail.logins))
    with links:
        _show_link("This session", format_session_path(seq))
        _show_link("This attempt", format_attempt_path(attempt_seq))
    _show_risk_map_link(attempt_seq, detail.logins)
    show_attempt(attempt_seq)


def show_incident(target: Target, view: QueueView, *, is_editable: bool) -> None:
    """Draw an incident with its cases in `view`, and the form if `is_editable`."""
    for states_shown in (view.states, ()):  # all states, if no case is left in the view's
        detail = run_operation(
            read_incident, target.seq, states_shown, only_mine=view.only_mine, limit=MAX_BATCH_SIZE
        )
        if detail.cases:
            break
    incident, cases = detail.incident, detail.cases
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(escape_markdown(incident.subject), anchor=False, width="stretch")
        with st.popover("Link", icon=":material/link:"):
            _show_link("This incident", incident.path)
    states = ", ".join(f"{count:,} {state}" for state, count in detail.counts.items() if count)
    began = escape_markdown(format_local_time(incident.opened_at))
    if not cases and states:
        st.info(f"No case of incident {incident.seq} is assigned to you.")
        return
    if not cases:
        st.info(f"The cases of incident {incident.seq} have moved to a wider one. See the queue.")
        return
    scope = _describe_scope(cases, is_editable)
    st.write(f"**{incident.title}**, since {began}. Its cases: {states}.{scope}")
    if is_editable:
        seqs = [case.last_seq for case in cases]
        on_reviewed = partial(advance_selection, None)
        show_decision_form(ReviewSubject(target.key, seqs, cases, detail.seen_through, on_reviewed))
    _show_incident_history(detail.steps)
    rows = [build_case_row(case) for case in cases]
    show_rows("Cases of the incident", rows, None, "16.2em")
    st.caption("From its riskiest case")
    alarm_seq = cases[0].alarm_seq
    _show_risk_map_link(alarm_seq, run_operation(read_session, alarm_seq).logins)
    show_attempt(alarm_seq)


def show_checked_cases(targets: Sequence[Target], view: QueueView) -> None:
    """Draw the form that reviews all cases of the checked `targets` at once."""
    cases = run_operation(
        read_cases,
        [target.seq for target in targets if target.kind != INCIDENT],
        [target.seq for target in targets if target.kind == INCIDENT],
        view.states,
        only_mine=view.only_mine,
        limit=MAX_BATCH_SIZE,
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{format_count(len(cases), 'case')} ticked", anchor=False, width="stretch")
        st.button("Untick all", on_click=clear_checked_targets)
    if len(cases) == MAX_BATCH_SIZE:
        st.caption(f"One review takes the riskiest {MAX_BATCH_SIZE}. Any others stay as they are.")
    if cases:
        seqs = [case.last_seq for case in cases]
        show_decision_form(ReviewSubject("ticked", seqs, cases, max(seqs), _finish_bulk_review))
    st.divider()


def _show_step(step: StepView, scope: str = "") -> None:
    note = f"\n“{step.note}”" if step.note else ""
    st.text(f"{format_local_time(step.at)}{scope}: {step.by} {step.sentence}{note}")


def _show_incident_history(steps: Sequence[StepView]) -> None:
    """Show the latest steps, with those of one bulk action merged into one line."""
    batches = [list(batch) for _, batch in groupby(steps, lambda s: (s.at, s.by, s.action))]
    if len(batches) > MAX_INCIDENT_STEP_COUNT:
        st.caption(f"The latest {MAX_INCIDENT_STEP_COUNT} steps. Each case has its whole history.")
    for batch in batches[-MAX_INCIDENT_STEP_COUNT:]:
        merged = replace(
            batch[0],
            taught=[seq for step in batch for seq in step.taught],
            retracted=[seq for step in batch for seq in step.retracted],
        )
        scope = f"{len(batch)} cases" if len(batch) > 1 else f"case {merged.case_seq}"
        _show_step(merged, f", {scope}")


def _finish_bulk_review() -> None:
    clear_checked_targets()
    open_target(None)


def _describe_scope(cases: Sequence[CaseView], is_editable: bool) -> str:
    if not is_editable or not can_run(review_sessions):
        return ""
    return (
        f" The buttons act on the **{format_count(len(cases), 'case')}** listed below; "
        "open one to review it alone."
    )


def _describe_session(detail: SessionDetail) -> list[str]:
    case, sentences = detail.case, []
    if case is None:
        sentences.append("This login session is not in the queue.")
    else:
        sentences.append(f"**Case {case.seq}, {case.state}.** {CAUSE_DESCRIPTIONS[case.cause]}")
        if case.outcome and case.state != case.outcome:
            sentences.append(f"More tries came after it was reviewed as {case.outcome}.")
        if case.last_verdict == "accepted" and case.cause != "reported":
            sentences.append("**Its last try was accepted.**")
        if case.provisional:
            sentences.append("The profile is young, so the flag is provisional.")
        if case.assignee:
            sentences.append(f"Assigned to {escape_markdown(case.assignee)}.")
    if detail.snooze:
        ends_at = escape_markdown(format_local_time(detail.snooze.ends_at))
        sentences.append(f"The user is snoozed until {ends_at}.")
    if detail.frozen:
        sentences.append("The profile is frozen, so a review will teach it nothing.")
    return sentences


def _select_attempt(target: Target, logins: Sequence[LoginView], attempt_count: int) -> int:
    by_seq = {login.seq: login for login in logins}
    riskiest = max(logins, key=lambda login: (login.judged_score or 0, login.seq)).seq
    default_seq = target.seq if target.kind == ATTEMPT and target.seq in by_seq else riskiest
    if len(logins) == 1:
        return default_seq

    def format_label(seq: int) -> str:
        login = by_seq[seq]
        received_at = login.received_at.astimezone(get_viewer_timezone())
        return f"{received_at:%H:%M:%S} {login.verdict} ({seq})"

    title = "Tries" if attempt_count <= len(logins) else f"The latest of {attempt_count:,} tries"
    if len(logins) > MAX_PILL_COUNT:
        index = list(by_seq).index(default_seq)
        return st.selectbox(title, by_seq, index, format_label, key=f"tries.{target.key}")
    chosen = st.pills(
        title, by_seq, default=default_seq, format_func=format_label, key=f"try.{target.key}"
    )
    return chosen or default_seq


def _show_risk_map_link(attempt_seq: int, logins: Sequence[LoginView]) -> None:
    """Link to the risk map, if the attempt has timings of the fixed password."""
    if not any(login.seq == attempt_seq and login.keys for login in logins):
        return
    link = f'<a href="/explore?attempt={attempt_seq:d}&view=risk">Risk map</a>'
    st.html(f"Is somebody closing in on this account? {link}")


def _show_link(label: str, path: str) -> None:
    st.caption(label)
    st.code(get_server_context().url + path, language=None)
