"""The Review page's dialogs. The open one is session state, so that it survives a rerun."""

from functools import partial

import streamlit as st

from dashboard.components.threshold_preview import show_threshold_control
from dashboard.pages.review.snoozes import show_snoozes

_OPEN_DIALOG = "review.dialog"


def open_snoozes(user: str = "") -> None:
    """Open the Snoozes dialog, with `user` in its form."""
    st.session_state[_OPEN_DIALOG] = partial(_show_snoozes_dialog, user)


def open_threshold_preview() -> None:
    """Open the dialog that previews another false match rate."""
    st.session_state[_OPEN_DIALOG] = _show_threshold_dialog


def show_open_dialog() -> None:
    """Draw the dialog that is open, if any."""
    if show_dialog := st.session_state.get(_OPEN_DIALOG):
        show_dialog()


def _close_dialog() -> None:
    st.session_state.pop(_OPEN_DIALOG, None)


@st.dialog("Snoozes", width="medium", on_dismiss=_close_dialog)
def _show_snoozes_dialog(user: str) -> None:
    show_snoozes(user, on_success=_close_dialog)


@st.dialog("Try another threshold", width="medium", on_dismiss=_close_dialog)
def _show_threshold_dialog() -> None:
    show_threshold_control()
