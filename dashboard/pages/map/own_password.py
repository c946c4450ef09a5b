"""The risk-centred map of one user's logins with their own password."""

import streamlit as st

from dashboard.components.attempt_view import show_attempt
from dashboard.components.map_view import show_map
from dashboard.session import run_operation
from keyatlas.features.visualisation.service.own_passwords import read_own_password_map

MAP_HEIGHT_PX = 480


def show_own_password_map(name: str | None) -> bool:
    """Show the map if the user `name` has scored own-password logins. Return whether they have."""
    view = run_operation(read_own_password_map, name) if name else None
    if view is None:
        return False
    st.subheader("Own password, by score", anchor=False)
    selection = show_map(
        f"own-password-{view.user_id}",
        clusters=[view.accepted_disc],
        points=view.points,
        words={"flagged": "Flagged", "outline": None},
        height=MAP_HEIGHT_PX,
    )
    st.caption(
        "Distance from the centre is the score, and the circle is today's threshold for acceptance "
        f"({view.accept_up_to:.0f}). Logins run clockwise from the top, oldest first. Click one "
        "for its details."
    )
    with st.container():
        if selection and isinstance(selection.id, int):
            show_attempt(selection.id)
    return True
