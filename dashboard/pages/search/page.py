"""The Search page, for staff: which logins match, and how were they reviewed?"""

from typing import Any

import streamlit as st

from dashboard.components.link_table import Cell, format_risk, show_link_table
from dashboard.components.periods import prompt_period_bound, resolve_period_bound
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time, get_viewer_timezone
from keyatlas.core.formatting import format_count
from keyatlas.features.audit.evidence.schemas import STATE_TITLES
from keyatlas.features.review.labels import UNKNOWN_USER_LABEL
from keyatlas.features.review.service.search import (
    REVIEW_STATES,
    VERDICTS,
    SearchHit,
    search_logins,
)

PAGE_SIZE = 100
_PAGE_CURSORS_KEY = "search.pages"


def show_page() -> None:
    st.title("Search")
    filters = _prompt_filters()
    # Where each page after the first begins, for as long as the filters stay the same.
    previous_filters, cursors = st.session_state.get(_PAGE_CURSORS_KEY, (None, []))
    cursors = cursors if previous_filters == filters else []
    st.session_state[_PAGE_CURSORS_KEY] = (filters, cursors)
    with show_errors():
        hits = run_operation(
            search_logins, **filters, before_seq=cursors[-1] if cursors else None, limit=PAGE_SIZE
        )
        if not hits.items:
            st.info("No login matches. Clear a filter, or widen the period.")
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            first, next_cursor = len(cursors) * PAGE_SIZE + 1, hits.next_before_seq
            summary = format_count(len(hits.items), "attempt")
            if cursors or next_cursor:
                summary = f"Attempts {first:,} to {first + len(hits.items) - 1:,}"
            st.caption(f"{summary}, newest first", width="stretch")
            newer, older = (
                {_PAGE_CURSORS_KEY: (filters, cursors[:-1])},
                {_PAGE_CURSORS_KEY: (filters, [*cursors, next_cursor])},
            )
            st.button("Newer", on_click=st.session_state.update, args=[newer], disabled=not cursors)
            st.button(
                "Older",
                on_click=st.session_state.update,
                args=[older],
                disabled=next_cursor is None,
            )
        show_link_table("Attempts", [_build_row(hit) for hit in hits.items], key="hits")


def _prompt_filters() -> dict[str, Any]:
    """Draw the filters, which the URL holds, and return them as `search_logins` takes them."""
    filters: dict[str, Any] = {}
    hints = {"user": "A name or alias", "source": "Begins with", "device": "Begins with"}
    for column, (name, hint) in zip(
        st.columns(4), (hints | {"application": "Begins with"}).items(), strict=True
    ):
        text = column.text_input(name.capitalize(), key=name, placeholder=hint, bind="query-params")
        filters[name] = text.strip()
    start_column, end_column, verdicts, states = st.columns(4)
    with start_column:
        start = prompt_period_bound("From", "from", is_end=False)
    with end_column:
        end = prompt_period_bound("To", "to", is_end=True)
    filters["verdicts"] = verdicts.multiselect(
        "Verdict",
        VERDICTS,
        format_func=str.capitalize,
        key="verdict",
        placeholder="Any",
        bind="query-params",
    )
    filters["states"] = states.multiselect(
        "Review state",
        REVIEW_STATES,
        format_func=lambda state: STATE_TITLES.get(state, "Not in the queue"),
        key="state",
        placeholder="Any",
        bind="query-params",
    )
    st.caption(
        f"Dates are whole days in {escape_markdown(get_viewer_timezone())}, unless you give a time."
    )
    filters["start"] = resolve_period_bound(*start, is_end=False)
    filters["end"] = resolve_period_bound(*end, is_end=True)
    return filters


def _build_row(hit: SearchHit) -> dict[str, Cell | str | None]:
    login, case = hit.login, hit.case
    return {
        "Attempt": Cell(str(login.seq), hit.path),
        "Received": format_local_time(login.received_at),
        "User": login.user or UNKNOWN_USER_LABEL,
        "Verdict": Cell(login.verdict.capitalize(), verdict=login.verdict),
        "Risk": format_risk(login.judged_score),
        "Reasons": ", ".join(login.reasons).replace("_", " "),
        "Source": login.source,
        "Device": login.device,
        "Application": login.application,
        "Review": Cell(STATE_TITLES[case.state], case.path) if case else None,
    }
