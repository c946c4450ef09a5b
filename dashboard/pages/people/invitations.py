"""The invitation form, and the panel of newly issued links."""

from collections.abc import Sequence

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import can_run, run_operation, show_errors
from dashboard.text import escape_markdown
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.names import format_name_list
from keyatlas.features.enrolment.invitee_list import (
    Invitation,
    Invitee,
    format_links_csv,
    read_invitees,
)
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.features.enrolment.service.roster import Person

MAX_DISPLAYED_LINKS = 5
_NEW_LINKS_KEY = "people_new_links"


def show_invitation_form() -> None:
    """Render the form that invites users by name or from a file."""
    # Not a form, which would withhold the file until submission and so prevent the preview.
    with st.container(border=True, width=720):
        names = st.text_area("Names to invite, one a line")
        st.caption("Use the name that each person logs in with. Letter case does not matter.")
        file = st.file_uploader(
            "Or a CSV or Excel file, with a `user` column and any `alias` columns"
        )
        file_invitees = _show_list_preview(file.name, file.getvalue()) if file else []
        new_links = st.checkbox("Replace the links of those who have one")

        def create_links() -> ActionResult:
            invitees = [Invitee(name) for name in names.splitlines() if name.strip()]
            invitees += file_invitees or []
            invitations = run_operation(invite_users, invitees, new_links=new_links)
            unchanged_names = [entry.name for entry in invitations if not entry.path]
            message = (
                f"Invited before, and keeping their links: {format_name_list(unchanged_names)}."
                if unchanged_names
                else ""
            )
            return ActionResult(message, on_success=lambda: store_new_links(invitations))

        show_action_button(
            "Make invitation links", create_links, type="primary", disabled=file_invitees is None
        )


def _show_list_preview(file_name: str, content: bytes) -> list[Invitee] | None:
    """Show how the list is read, and return its invitees. Return None if it is unreadable."""
    left, right = st.columns(2)
    user_column = left.text_input("Column of names `--user-column`", placeholder="From the file")
    encoding = right.text_input("Encoding `--encoding`", placeholder="UTF-8")
    with show_errors():
        invitee_list = read_invitees(
            file_name, content, encoding.strip() or None, user_column.strip() or None
        )
        st.markdown(f"**Names in the list: {len(invitee_list.invitees):,}**")
        st.markdown("\n".join(f"- {escape_markdown(note)}" for note in invitee_list.notes))
        rows = [
            {"User": entry.name, "Aliases": ", ".join(entry.aliases)}
            for entry in invitee_list.invitees
        ]
        st.dataframe(rows, hide_index=True)
        return invitee_list.invitees
    return None


def store_new_links(invitations: Sequence[Invitation]) -> None:
    """Keep the new links in the session until dismissed: the server cannot show them again."""
    links = st.session_state.setdefault(_NEW_LINKS_KEY, {})
    links.update({entry.name: entry for entry in invitations if entry.path})


def show_new_links(people: Sequence[Person]) -> None:
    """Render the session's new links, except those of users who no longer have a link."""
    linked_names = {person.name for person in people if person.has_link}
    links = {
        name: entry
        for name, entry in st.session_state.get(_NEW_LINKS_KEY, {}).items()
        if name in linked_names
    }
    st.session_state[_NEW_LINKS_KEY] = links
    if not (links and can_run(invite_users)):
        return
    server = get_server_context()
    with st.container(border=True):
        st.subheader("New invitation links" if len(links) > 1 else "New invitation link")
        st.write("Send each link to its owner alone. Once you leave, it cannot be shown again.")
        if server.listen_config.is_loopback_only and server.url == server.listen_config.url:
            st.caption(
                "This works only on this machine. For colleagues, serve with TLS and set the "
                "address in Settings."
            )
        for entry in list(links.values())[-MAX_DISPLAYED_LINKS:]:
            st.markdown(f"**{escape_markdown(entry.name)}**")
            st.code(f"{server.url}{entry.path}", language=None, wrap_lines=True)
        if len(links) > MAX_DISPLAYED_LINKS:
            st.write(f"The file holds all {len(links):,}.")
        with st.container(horizontal=True):
            links_csv = format_links_csv(links.values(), server.url)
            st.download_button("Download as CSV", links_csv, "invitations.csv", on_click="ignore")
            show_action_button(
                "I have passed them on", lambda: ActionResult(on_success=links.clear)
            )
