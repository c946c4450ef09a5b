"""The Map page: all users' outlines, one user's close-up, and playback of past logins."""

from collections.abc import Mapping

import streamlit as st

from dashboard.components.linked_user import resolve_linked_user
from dashboard.pages.map.close_up import show_close_up
from dashboard.pages.map.overview import show_overview
from dashboard.pages.map.own_password import show_own_password_map
from dashboard.pages.map.playback import show_playback
from dashboard.session import run_operation
from keyatlas.features.enrolment.service.roster import Stage, list_people, read_person
from keyatlas.features.visualisation.service.live import read_atlas
from keyatlas.features.visualisation.service.map_views import list_mapped_users

OVERVIEW_TAB, CLOSE_UP_TAB, PLAYBACK_TAB = "Everyone", "Close-up", "Playback"


def show_page() -> None:
    """Show the Map page. `?user=NAME` opens that user's close-up."""
    header = st.container(horizontal=True, vertical_alignment="center")
    header.title("Map")
    atlas = run_operation(read_atlas)
    if atlas.model_id is None:
        st.info(
            "There is no map of everyone until a model is trained. Enrol someone on the People "
            "page, then train on the Model page.",
            icon=":material/map:",
        )
        stages = {person.stage for person in run_operation(list_people)}
        if Stage.PROTECTED_BY_OWN_PASSWORD in stages:
            with header:
                name = _select_user(run_operation(list_mapped_users))
            show_own_password_map(name)
        return
    user_ids_by_name = run_operation(list_mapped_users)
    with header:
        name = _select_user(user_ids_by_name)
    tabs = st.tabs([OVERVIEW_TAB, CLOSE_UP_TAB, PLAYBACK_TAB], key="map_tab", on_change="rerun")
    overview, close_up, playback = tabs
    if overview.open:
        with overview:
            show_overview(atlas, user_ids_by_name.get(name or ""), _open_close_up)
    if close_up.open:
        with close_up:
            with st.container():
                has_own_map = show_own_password_map(name)
            if (
                not (name and has_own_map)
                or run_operation(read_person, name).stage == Stage.PROTECTED
            ):
                show_close_up(name)
    if playback.open:
        with playback:
            show_playback(atlas, name)


def _select_user(user_ids_by_name: Mapping[str, str]) -> str | None:
    """Return the selected user's name, and keep the URL's `user` parameter in step with it."""
    state, linked_name = st.session_state, st.query_params.get("user")
    # A link that fails stays in the URL, so that its warning survives reruns.
    is_unresolved = "map_user" not in state or (
        state.map_user is None and linked_name not in user_ids_by_name
    )
    if is_unresolved and (resolved := resolve_linked_user(user_ids_by_name, "is not on the map")):
        _open_close_up(resolved)
    if "map_opening" in state:
        state.map_user, state.map_tab = state.pop("map_opening"), CLOSE_UP_TAB
    name = st.selectbox(
        "Person",
        user_ids_by_name,
        index=None,
        key="map_user",
        placeholder="Find a person",
        label_visibility="collapsed",
        width=320,
    )
    if name != linked_name and (name or linked_name in user_ids_by_name):
        st.query_params.from_dict({"user": name} if name else {})
    return name


def _open_close_up(name: str) -> None:
    st.session_state.map_opening = name
