"""The open alerts about invitation links, shown in the sidebar of every page."""

import streamlit as st

from dashboard.session import run_operation
from dashboard.text import escape_markdown
from keyatlas.core.names import format_name_list
from keyatlas.features.enrolment.service.alerts import list_link_alerts


def show_link_alerts() -> None:
    """Draw a warning for pending withdrawals, and one for blocked enrolments."""
    alerts = run_operation(list_link_alerts)
    if names := alerts.pending_withdrawals:
        name_list = escape_markdown(format_name_list(names))
        st.warning(f"Withdrawal to approve: {name_list}. See [Privacy](/privacy).")
    if names := alerts.blocked_enrolments:
        st.warning(
            f"Enrolment blocked: {escape_markdown(format_name_list(names))}. See [People](/people)."
        )
