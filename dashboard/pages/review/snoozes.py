"""Snoozing a user, and ending a snooze."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import can_run, run_operation
from dashboard.text import format_local_time
from keyatlas.features.review.service.snoozes import end_snooze, list_snoozes, snooze_user

SNOOZE_DURATIONS = {
    "8 hours": timedelta(hours=8),
    "1 day": timedelta(days=1),
    "3 days": timedelta(days=3),
    "1 week": timedelta(weeks=1),
    "30 days": timedelta(days=30),
}


def show_snoozes(user: str, on_success: Callable[[], None]) -> None:
    """List the snoozes in force, above a form that is filled in with `user`."""

    def end(name: str) -> ActionResult:
        run_operation(end_snooze, name)
        return ActionResult(f"The snooze of {name} has ended.", on_success=on_success)

    st.write(
        "A snoozed user's logins are scored and kept as ever, but stay out of the queue and send "
        "no alerts. Replays and scripts still do. When the snooze ends, its unreviewed cases move "
        "to Open. Auditors see every snooze."
    )
    for snooze in run_operation(list_snoozes):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            reason = f": {snooze.note}" if snooze.note else ""
            until = format_local_time(snooze.ends_at)
            st.text(f"{snooze.user}\nUntil {until}, by {snooze.by}{reason}", width="stretch")
            if can_run(end_snooze):
                show_action_button("End now", partial(end, snooze.user), key=snooze.user)
    if can_run(snooze_user):
        _show_form(user, on_success)


def _show_form(user: str, on_success: Callable[[], None]) -> None:
    with st.form("snooze", border=False):
        name = st.text_input("User", user)
        duration = st.radio("For", SNOOZE_DURATIONS, index=2, horizontal=True)
        note = st.text_input("Why", placeholder="A bandaged hand")

        def start() -> ActionResult:
            snooze = run_operation(snooze_user, name, SNOOZE_DURATIONS[duration], note)
            message = f"Snoozed until {format_local_time(snooze.ends_at)}."
            return ActionResult(message, on_success=on_success)

        show_action_button("Snooze", start, submit=True, type="primary")
