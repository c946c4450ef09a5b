"""The Privacy page's list of withdrawals that wait for an administrator."""

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.session import can_run, run_operation
from dashboard.text import escape_markdown, format_local_time
from keyatlas.features.privacy.service.withdrawals import (
    Withdrawal,
    approve_withdrawal,
    list_withdrawals,
    release_cases,
)


def show_withdrawals() -> None:
    """Show each open withdrawal, with its controls if the role may use them."""
    if withdrawals := run_operation(list_withdrawals):
        st.subheader("Withdrawals", anchor=False)
    for withdrawal in withdrawals:
        with st.container(border=True):
            st.markdown(_describe_withdrawal(withdrawal))
            if can_run(approve_withdrawal):
                _show_controls(withdrawal)


def _describe_withdrawal(withdrawal: Withdrawal) -> str:
    sentences = [f"**{escape_markdown(withdrawal.name)}** withdrew consent."]
    if withdrawal.erasure_due_at:
        sentences.append(
            "Ask them whether it was they. If it was not, make them a new link on the People page: "
            "agreeing with it cancels the withdrawal. Without approval, erasure is due "
            f"{format_local_time(withdrawal.erasure_due_at)}."
        )
    if withdrawal.retained_cases:
        numbers = ", ".join(map(str, withdrawal.retained_cases))
        sentences.append(f"Open and impostor cases that stay until they are released: {numbers}.")
    if withdrawal.legal_hold:
        sentences.append("Nothing is erased while their legal hold lasts.")
    return " ".join(sentences)


def _show_controls(withdrawal: Withdrawal) -> None:
    name = withdrawal.name

    def approve() -> str:
        run_operation(approve_withdrawal, name)
        return f"{name} is exempt."

    def release() -> str:
        run_operation(release_cases, name)
        return f"The retained cases of {name} are erased."

    if not withdrawal.approved:
        with st.popover("Approve the withdrawal"):
            st.write("They become exempt, and their timings and logins are erased for good.")
            show_action_button("Approve and erase", approve, key=name, type="primary")
    elif not withdrawal.legal_hold:
        with st.popover("Release the cases"):
            st.write("The cases are erased for good. Export any evidence that you need first.")
            show_action_button("Release and erase", release, key=name, type="primary")
