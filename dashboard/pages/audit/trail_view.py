"""Searching the audit trail, and writing notes on it."""

from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.components.prepared_export import get_prepared_export, show_prepare_button
from dashboard.session import run_operation
from dashboard.text import escape_markdown, format_local_time, get_viewer_timezone
from keyatlas.features.audit.service.trail import (
    KINDS,
    TrailEntry,
    annotate_record,
    export_trail,
    search_trail,
)
from keyatlas.features.review.reviewers import MAX_NOTE_LENGTH

PAGE_SIZE = 50
_PAGE_CURSORS_KEY = "trail-pages"
_EXPORT_KEY = "trail-export"


def show_trail() -> None:
    """Draw the filters, one page of matching records, and the selected record."""
    st.subheader("The trail", anchor=False)
    query = _prompt_query()
    cursors = st.session_state.setdefault(_PAGE_CURSORS_KEY, [])
    results = run_operation(
        search_trail, **query, before_seq=cursors[-1] if cursors else None, limit=PAGE_SIZE + 1
    )
    if not results:
        st.info("No record matches. Try a longer period or fewer filters.")
        return
    if not cursors:
        # New records must not push another one under the row that is selected.
        cursors.append(results[0].seq + 1)
    entries = results[:PAGE_SIZE]
    selected_rows = st.dataframe(
        [_build_row(entry) for entry in entries],
        key=f"trail-{cursors[-1]}-{query}",
        on_select="rerun",
        selection_mode="single-row",
        placeholder="",
        column_config={"What": st.column_config.TextColumn(width="large")},
    ).selection.rows
    with st.container(horizontal=True):
        st.button("Newest", on_click=cursors.clear, icon=":material/refresh:")
        st.button("Newer", on_click=cursors.pop, disabled=len(cursors) < 2)
        st.button(
            "Older", on_click=cursors.append, args=[entries[-1].seq], disabled=results == entries
        )
        _show_export(query)
    if selected_rows and selected_rows[0] < len(entries):
        with st.container(border=True):
            _show_entry(entries[selected_rows[0]])
    else:
        st.caption("Tick a row to read it whole, add a note to it or work its decision out again.")


def show_note_form(key: str, add: Callable[[str], object]) -> None:
    """Draw a form that passes its note to `add`. `key` names what the note is on."""
    with st.form(f"note-{key}", clear_on_submit=True, border=False):
        note = st.text_area(f"A note on this {key}", max_chars=MAX_NOTE_LENGTH, height=68)

        def add_note() -> ActionResult:
            add(note)
            return ActionResult(
                "The note is on the trail.",
                on_success=lambda: st.session_state.pop(_PAGE_CURSORS_KEY, None),
            )

        show_action_button("Add the note", add_note, key=key, submit=True)


def _prompt_query() -> dict[str, Any]:
    kind, about, by, period, text = st.columns([3, 2, 2, 3, 2])
    reset_on_change: dict[str, Any] = {"on_change": _reset_results}
    kinds = kind.multiselect(
        "Kind", KINDS, format_func=_format_kind, placeholder="All", **reset_on_change
    )
    days = period.date_input("Period", [], format="YYYY-MM-DD", **reset_on_change)
    midnights = [datetime.combine(day, time(), get_viewer_timezone()) for day in days]
    return {
        "kinds": tuple(kinds),
        "about": about.text_input("About", placeholder="A name or id", **reset_on_change).strip(),
        "by": by.text_input("By", placeholder="A name or id", **reset_on_change).strip(),
        "text": text.text_input("Containing", placeholder="flagged", **reset_on_change).strip(),
        "start": midnights[0] if midnights else None,
        "end": midnights[1] + timedelta(days=1) if len(midnights) == 2 else None,
    }


def _reset_results() -> None:
    st.session_state.pop(_PAGE_CURSORS_KEY, None)
    st.session_state.pop(_EXPORT_KEY, None)


def _build_row(entry: TrailEntry) -> dict[str, object]:
    return {
        "Record": entry.seq,
        "Time": format_local_time(entry.at),
        "Kind": _format_kind(entry.kind),
        "By": entry.actor,
        "About": entry.subject,
        "Attempt": entry.attempt_seq,
        "What": entry.summary,
    }


def _show_entry(entry: TrailEntry) -> None:
    st.markdown(
        f"**Record {entry.seq}**: {_format_kind(entry.kind)}, {format_local_time(entry.at)}"
    )
    st.text(entry.summary)
    if entry.attempt_seq is not None:
        st.button(
            f"Work attempt {entry.attempt_seq} out again",
            on_click=lambda: st.query_params.update(attempt=str(entry.attempt_seq)),
        )
    show_note_form("record", lambda note: run_operation(annotate_record, entry.seq, note))


def _show_export(query: dict[str, Any]) -> None:
    zone = get_viewer_timezone()

    def export() -> tuple[str, str]:
        file_name = f"keyatlas-trail-{datetime.now(zone):%Y%m%d-%H%M%S}.csv"
        return file_name, run_operation(export_trail, zone=zone.key, **query)

    show_prepare_button("Export what matches", _EXPORT_KEY, export)
    if (prepared := get_prepared_export(_EXPORT_KEY)) and prepared.content:
        st.download_button(
            f"Save the CSV file (times in {escape_markdown(zone.key)})",
            prepared.content,
            prepared.description,
            "text/csv",
            type="primary",
            on_click="ignore",
            icon=":material/download:",
        )


def _format_kind(kind: str) -> str:
    return kind.replace("_", " ")
