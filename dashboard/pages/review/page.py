"""The Review page, for security staff: which cases are open, and was each genuine?"""

import streamlit as st

from dashboard.pages.review import details, dialogs, queue, selection
from dashboard.pages.review.decision_form import show_last_action
from dashboard.pages.review.selection import INCIDENT, SESSION, Target
from dashboard.session import run_operation, show_errors
from keyatlas.features.review.service.cases import read_session


def show_page() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title("Review", width="stretch")
        st.button("Snoozes", icon=":material/snooze:", on_click=dialogs.open_snoozes)
        st.button(
            "Try another threshold", icon=":material/tune:", on_click=dialogs.open_threshold_preview
        )
    dialogs.show_open_dialog()
    queue_column, detail_column = st.columns([2, 3], gap="medium")
    name = queue_column.segmented_control(
        "Show",
        queue.VIEWS,
        default="Open",
        required=True,
        on_change=queue.reset_queue,
        label_visibility="collapsed",
    )
    view = queue.VIEWS[name]
    if not st.query_params and (first := view.read(1).items):
        selection.open_target(Target.from_key(queue.build_queue_row(first[0]).key))
    selected: list[Target] = []
    with detail_column:
        show_last_action()
        with show_errors():
            selected = _show_details(view)
    with queue_column:
        queue.show_queue(view, selected, is_selection_empty=not st.query_params)


def _show_details(view: queue.QueueView) -> list[Target]:
    """Draw the open target, and return the queue rows that may represent it."""
    target, checked = selection.get_open_target(), queue.get_checked_targets()
    if checked:
        details.show_checked_cases(checked, view)
    if target is None:
        return []
    if target.kind == INCIDENT:
        details.show_incident(target, view, is_editable=not checked)
        return [target]
    detail = run_operation(read_session, target.seq)
    details.show_session(target, detail, is_editable=not checked)
    case = detail.case
    return [Target(SESSION, case.seq), Target(INCIDENT, case.incident_seq or 0)] if case else []
