"""The Explore page: linked projections of a sample of attempts."""

import streamlit as st

from dashboard.components.browser_view import show_browser_view
from dashboard.session import can_run, run_operation
from keyatlas.features.privacy.service.erasure import list_data_subjects
from keyatlas.features.visualisation.explore.catalogue import (
    METHODS,
    MIN_PROJECTED_ATTEMPTS,
    PRESETS,
)
from keyatlas.features.visualisation.service.explore import exclude_from_enrolment
from keyatlas.features.visualisation.service.suggestions import confirm_suggestions


def show_page() -> None:
    """Show the Explore page, around `?attempt=SEQ` or `?user=NAME` if either is given.

    `&view=risk` or `&view=drift` opens that tab.
    """
    attempt, user = st.query_params.get("attempt"), st.query_params.get("user")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title("Explore", width="stretch")
        if (attempt or user) and st.button("Everyone", icon=":material/groups:"):
            st.query_params.clear()
            st.rerun()
        _show_user_selector()
    if attempt is not None and not (attempt.isascii() and attempt.isdigit()):
        st.warning("The address names no attempt. Open one from Review or Search.")
        return
    view = st.query_params.get("view")
    options = {
        "query": {"attempt": attempt} if attempt else {"user": user} if user else {},
        "initialTab": view if view in ("risk", "drift") else "similar",
        "methods": METHODS,
        "presets": PRESETS,
        "minAttempts": MIN_PROJECTED_ATTEMPTS,
        "permissions": {
            "confirm": can_run(confirm_suggestions),
            "exclude": can_run(exclude_from_enrolment),
        },
    }
    show_browser_view("explore/page", options, key="explore")


def _show_user_selector() -> None:
    """Show a user selector that writes to the URL, so that the page can be linked to."""

    def on_change() -> None:
        st.query_params.from_dict({"user": st.session_state.explore_person})
        st.session_state.explore_person = None

    st.selectbox(
        "Explore a person",
        [each.name for each in run_operation(list_data_subjects)],
        index=None,
        key="explore_person",
        on_change=on_change,
        placeholder="Explore a person",
        label_visibility="collapsed",
        width=280,
    )
