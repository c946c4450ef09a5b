"""A background job's progress bar, or its failure message."""

from typing import Any

import streamlit as st

from dashboard.session import run_operation
from dashboard.text import escape_markdown
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.permissions import Operation

POLL_INTERVAL_S = 1.0


def show_job_status(get_status: Operation[Any, [], JobStatus]) -> JobStatus:
    """Draw and return the job's status. The whole page reruns when the job ends."""
    status = run_operation(get_status)
    if status.stage is not None:
        _poll_progress(get_status)
    elif status.failure:
        st.error(escape_markdown(status.failure), icon=":material/error:")
    return status


@st.fragment(run_every=POLL_INTERVAL_S)
def _poll_progress(get_status: Operation[Any, [], JobStatus]) -> None:
    status = run_operation(get_status)
    if status.stage is None:
        st.rerun()
    st.progress(
        min(status.done, 1.0),
        f"{escape_markdown(status.stage)}… It goes on if you leave this page.",
    )
