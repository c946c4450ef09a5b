"""The Live page: logins and their verdicts as they arrive.

The browser view polls the API directly, so that a login causes no rerun of this page.
"""

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.components.browser_view import show_browser_view
from dashboard.navigation import get_page
from dashboard.session import can_run, run_operation
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.permissions import Role
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.visualisation.routes.wall import WALL_PATH
from keyatlas.features.visualisation.service.trial_logins import read_trial_logins


def show_page() -> None:
    """Show the Live page."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Live")
        if get_server_context().is_demo and can_run(read_trial_logins):
            st.page_link(get_page("try_login"), label="Try a login yourself")
        if can_run(create_token):
            with st.popover("Wall view", icon=":material/tv:"):
                _show_wall_link_form()
    show_browser_view("live", None, key="live")


def _show_wall_link_form() -> None:
    st.write(
        "A wall screen shows this page read-only and without names. "
        "It needs no sign-in, and its link works until you revoke its token in Settings."
    )
    show_action_button("Make a wall link", _create_wall_link, type="primary")


def _create_wall_link() -> ActionResult:
    token = run_operation(create_token, Role.WALL, "wall view")
    link = f"{get_server_context().url}{WALL_PATH}#{token}"
    return ActionResult("Copy the wall link now: it cannot be shown again.", secret=link)
