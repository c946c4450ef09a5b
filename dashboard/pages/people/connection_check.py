"""The tab that shows whether logins arrive, and why some are unscored."""

import streamlit as st

from dashboard.session import run_operation
from dashboard.text import escape_markdown, format_local_time
from keyatlas.features.verification.service.connection_check import check_connection

REFRESH_INTERVAL_S = 5


@st.fragment(run_every=REFRESH_INTERVAL_S)
def show_connection_check() -> None:
    """Render the connection check, and refresh it every `REFRESH_INTERVAL_S`."""
    result = run_operation(check_connection)
    st.markdown(f"**{result.headline}**")
    if result.last_login_at is None:
        st.write(
            "Make an agent token in Settings, and give it to `keyatlas agent login` or to your "
            "login form's server. Attempts then appear here by themselves."
        )
        return
    st.caption(f"The last arrived at {format_local_time(result.last_login_at)}.")
    for cause in result.causes:
        advice = escape_markdown(f"{cause.sentence} {cause.remedy}")
        st.markdown(f"- **{cause.count:,} ×** {advice}")
    if result.unscored:
        st.dataframe(
            [
                {
                    "Received": format_local_time(login.received_at),
                    "Claimed user": login.user or "(unknown, not kept)",
                    "Cause": login.reasons[0].replace("_", " "),
                    "Application": login.application or "",
                    "Recorder": login.recorder or "",
                    "Device": login.device or "",
                    "Source": login.source or "",
                }
                for login in result.unscored
            ],
            hide_index=True,
        )
