"""The Try a login page: verifies typing against a chosen user's profile."""

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.components.attempt_view import show_attempt
from dashboard.components.browser_view import show_browser_view
from dashboard.components.linked_user import resolve_linked_user
from dashboard.components.map_view import show_map
from dashboard.navigation import get_page
from dashboard.session import can_run, run_operation, show_errors
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.configuration.service.settings import read_password
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.features.enrolment.service.roster import list_protected_names
from keyatlas.features.visualisation.service.live import read_atlas
from keyatlas.features.visualisation.service.trial_logins import (
    TRIAL_APPLICATION,
    TrialLogins,
    read_trial_logins,
)

MAX_TRIAL_COUNT = 20
MAP_HEIGHT_PX = 580
OUTLINE_POLL_INTERVAL_S = 1
_CLAIMED_USER = "claimed_user"
_ATTEMPT_IDS = "tried_ids"
_OWN_LINK = "own_enrolment_path"


def show_page() -> None:
    """Show the Try a login page. `?user=NAME` selects the claimed user."""
    st.title("Try a login")
    names, is_demo = run_operation(list_protected_names), get_server_context().is_demo
    if not names:
        _show_empty_state()
        return
    st.write(
        "Claim to be one of the demo's users, and see whether your typing gets you in."
        if is_demo
        else "Claim a user and type. A try is stored as a login, but teaches the profile nothing."
    )
    input_column, map_column = st.columns([4, 5], gap="medium")
    with input_column, show_errors():
        name = _select_claimed_user(names)
        if name is None:
            return
        data = {
            "user": name,
            "password": run_operation(read_password),
            "application": TRIAL_APPLICATION,
        }
        attempt_ids = _record_attempt_id(show_browser_view("try_login", data, key="trial"))
        if is_demo and can_run(invite_users):
            _show_self_enrolment()
    trials = run_operation(read_trial_logins, name, attempt_ids)
    atlas = run_operation(read_atlas)
    is_on_map = atlas.pending > 0 or any(each.id == trials.cluster for each in atlas.clusters)
    with map_column:
        if is_on_map:
            _show_map(trials, has_pending_outlines=atlas.pending > 0)
        elif trials.latest_seq is None:
            st.caption(
                "This user is not on the shared map yet. A try appears on a map of its risk."
            )
    if trials.latest_seq is not None:
        with input_column if is_on_map else map_column:
            show_attempt(trials.latest_seq, with_map=not is_on_map)


def _select_claimed_user(names: list[str]) -> str | None:
    """Return the selected name, which the URL also holds. A link that fails selects nobody."""
    state, linked_name = st.session_state, st.query_params.get("user")
    if state.get(_CLAIMED_USER) not in names:
        reason = "is not protected at present, so their logins are not scored"
        state[_CLAIMED_USER] = resolve_linked_user(names, reason) if linked_name else names[0]
    name = st.selectbox("Claimed user", names, index=None, key=_CLAIMED_USER)
    if name and name != linked_name:
        st.query_params["user"] = name
    return name


def _show_empty_state() -> None:
    st.info("Nobody is protected yet. Invite someone, or import a file.")
    st.page_link(get_page("people"))


def _record_attempt_id(latest_id: object) -> list[str]:
    attempt_ids: list[str] = st.session_state.setdefault(_ATTEMPT_IDS, [])
    if isinstance(latest_id, str) and latest_id not in attempt_ids:
        attempt_ids[:] = [*attempt_ids, latest_id][-MAX_TRIAL_COUNT:]
    return attempt_ids


def _show_map(trials: TrialLogins, *, has_pending_outlines: bool) -> None:
    @st.fragment(run_every=OUTLINE_POLL_INTERVAL_S if has_pending_outlines else None)
    def draw() -> None:
        atlas = run_operation(read_atlas)
        if has_pending_outlines and not atlas.pending:
            st.rerun()
        show_map(
            "trial_map",
            clusters=atlas.clusters,
            impostors=atlas.impostors,
            points=trials.points,
            highlight=trials.cluster,
            selected=trials.latest_seq,
            framed=bool(trials.points),
            height=MAP_HEIGHT_PX,
        )

    draw()


def _show_self_enrolment() -> None:
    with st.expander("Or enrol yourself in two minutes, and let a friend try"), show_errors():
        with st.form("enrol_yourself", border=False):
            name = st.text_input("Your name")
            show_action_button("Make my link", lambda: _invite_self(name), submit=True)
        if path := st.session_state.get(_OWN_LINK):
            st.link_button("Start typing", path, type="primary")


def _invite_self(name: str) -> ActionResult:
    [invitation] = run_operation(invite_users, [Invitee(name)], new_links=True)
    return ActionResult(on_success=lambda: st.session_state.update({_OWN_LINK: invitation.path}))
