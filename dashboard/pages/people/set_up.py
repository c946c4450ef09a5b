"""First-run set-up."""

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.session import run_operation
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.setting_changes import apply_setting_changes
from keyatlas.core.settings import DEFAULT_PASSWORD
from keyatlas.features.configuration.service.initialisation import (
    SHARED_PASSWORD_WARNING,
    initialise_deployment,
)
from keyatlas.features.configuration.service.settings import Configuration

LABELS = {
    "repetitions": "Repetitions in an enrolment",
    "public_url": "Address that colleagues reach this server at",
    "privacy_contact": "Whom people can ask about their data",
}


def show_set_up(configuration: Configuration) -> None:
    """Render the form that sets the fixed password and the first settings."""
    settings, imported_key_count = configuration.settings, configuration.key_count
    if imported_key_count:
        st.write(
            f"The imported attempts have {imported_key_count} keys. Give the password that was "
            "typed, so that people can enrol and log in."
        )
    else:
        st.write("Choose what everyone will type. Then you can invite the first person.")
    with st.form("set_up", width=720):
        password = st.text_input("Fixed password", "" if imported_key_count else DEFAULT_PASSWORD)
        st.caption(
            "6 to 64 characters. A longer one is more accurate: use 10 or more. "
            f"{SHARED_PASSWORD_WARNING}"
        )
        repetitions = st.number_input(LABELS["repetitions"], value=settings.repetitions)
        st.caption(f"Typed in sittings of {settings.sitting_size}. Protection starts in the first.")
        public_url = st.text_input(
            LABELS["public_url"],
            settings.public_url,
            placeholder="https://keyatlas.example.org",
        )
        st.caption(
            f"It goes into invitation links. Left empty, they use `{get_server_context().url}`."
        )
        contact = st.text_input(LABELS["privacy_contact"], settings.privacy_contact)

        def finish_set_up() -> str:
            changes = {
                "repetitions": repetitions,
                "public_url": public_url,
                "privacy_contact": contact,
            }
            apply_setting_changes(settings, changes, LABELS)
            run_operation(initialise_deployment, changes, password=password)
            return "Set-up is done. The Settings page can change any of it."

        show_action_button("Finish set-up", finish_set_up, submit=True, type="primary")
