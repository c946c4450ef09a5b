"""The People page: who is protected, and who needs attention."""

from collections.abc import Callable

import streamlit as st

from dashboard.pages.people.connection_check import show_connection_check
from dashboard.pages.people.invitations import show_invitation_form, show_new_links
from dashboard.pages.people.roster import show_roster
from dashboard.pages.people.set_up import show_set_up
from dashboard.pages.people.upload import show_upload
from dashboard.session import can_run, run_operation
from keyatlas.features.configuration.service.settings import read_configuration
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.features.enrolment.service.roster import list_people


def show_page() -> None:
    """Render the tabs that the viewer's role allows."""
    st.title("People")
    configuration, people = run_operation(read_configuration), run_operation(list_people)
    # A fixed container for transient content, so that the tabs keep their state when it changes.
    with st.container():
        show_new_links(people)
    views: dict[str, Callable[[], None]] = {}
    if people or not can_run(invite_users):
        views["Everyone"] = lambda: show_roster(people)
    if can_run(invite_users):
        if configuration.password:
            views["Invite"] = show_invitation_form
        else:
            views = {"Set up": lambda: show_set_up(configuration), **views}
        views["Import a file"] = show_upload
    views["Connection check"] = show_connection_check
    tabs = st.tabs(list(views), on_change="rerun")
    for tab, show_view in zip(tabs, views.values(), strict=True):
        if tab.open:
            with tab:
                show_view()
