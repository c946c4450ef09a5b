"""Polls the server's background jobs and shows their progress."""

from collections.abc import Callable

import streamlit as st

from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.features.visualisation.map.schemas import Atlas
from keyatlas.features.visualisation.service.live import read_atlas

POLL_INTERVAL_S = 0.7


def poll_job[Result](get_status: Callable[..., JobStatus[Result]]) -> Result | None:
    """Return the result of `get_status(retry=...)`, or show its progress or failure and return
    None.
    """
    status = get_status(retry=False)
    if status.failure:
        st.warning(escape_markdown(status.failure), icon=":material/warning:")
        if st.button("Try again"):
            get_status(retry=True)
            st.rerun()
    elif status.result is None:
        _show_job_progress(get_status)
    return status.result


def wait_for_outlines(atlas: Atlas) -> None:
    """Show a progress bar while `atlas` has pending outlines, then rerun the page."""
    if atlas.pending:
        _show_outline_progress()


@st.fragment(run_every=POLL_INTERVAL_S)
def _show_job_progress[Result](get_status: Callable[..., JobStatus[Result]]) -> None:
    with show_errors():
        status = get_status(retry=False)
        if status.result is not None or status.failure:
            st.rerun()
        st.progress(status.done, f"{status.stage}…")


@st.fragment(run_every=POLL_INTERVAL_S)
def _show_outline_progress() -> None:
    atlas = run_operation(read_atlas)
    if not atlas.pending:
        st.rerun()
    completed_count = len(atlas.clusters)
    st.progress(completed_count / (completed_count + atlas.pending), "Drawing the outlines…")
