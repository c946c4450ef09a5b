"""Dashboard accounts and API tokens, for the Settings page."""

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.permissions import Role
from keyatlas.features.auth.service.accounts import (
    ACCOUNT_ROLES,
    AccountSummary,
    create_account,
    create_account_link,
    list_accounts,
    remove_account,
    set_account_role,
)
from keyatlas.features.auth.service.tokens import (
    TOKEN_ROLES,
    create_token,
    list_tokens,
    revoke_token,
)

ROLE_DESCRIPTIONS = {
    Role.ADMIN: "everything",
    Role.ANALYST: "watches, reviews, and corrects profiles",
    Role.AUDITOR: "reads, annotates and exports",
    Role.AGENT: "sends attempts, and is told only the verdict",
    Role.APPLICATION: "as agent, and confirms logins and records consent for a site",
    Role.DIRECTORY: "creates, renames and removes users by SCIM",
    Role.WALL: "shows the live map, with no names",
}


def show_accounts() -> None:
    """Show the accounts, and the forms that add and change one."""
    listing = st.container()
    add_column, edit_column = st.columns(2, border=True)
    with add_column, show_errors():
        _show_new_account()
    accounts = {account.name: account for account in run_operation(list_accounts)}
    with edit_column, show_errors():
        st.subheader("Change an account", anchor=False)
        if (name := st.selectbox("Account", list(accounts), index=None)) in accounts:
            _show_account(accounts[name])
    listing.dataframe(
        [
            {
                "Name": account.name,
                "Role": account.role,
                "Password": "set" if account.has_password else "not set",
                "Created": format_local_time(account.created_at),
            }
            for account in accounts.values()
        ]
    )


def show_tokens() -> None:
    """Show the API tokens, and the forms that create and revoke one."""
    listing = st.container()
    add_column, revoke_column = st.columns(2, border=True)
    with add_column, show_errors():
        _show_new_token()
    tokens = run_operation(list_tokens)
    active = {t.id: f"{t.id} ({t.role}) {t.label}" for t in tokens if t.state == "active"}
    with revoke_column, show_errors():
        st.subheader("Revoke a token", anchor=False)
        token_id = st.selectbox("Token", list(active), index=None, format_func=active.__getitem__)
        show_action_button(
            "Revoke it", lambda: _revoke_token(token_id or ""), disabled=token_id is None
        )
    if not tokens:
        listing.info(
            "There are no tokens yet. A login form or an agent needs one to send attempts."
        )
        return
    listing.dataframe(
        [
            {
                "Id": token.id,
                "Role": token.role,
                "For": token.label,
                "User": token.user or "any",
                "State": token.state,
                "Created": format_local_time(token.created_at),
                "Expires": format_local_time(token.expires_at) if token.expires_at else "never",
            }
            for token in reversed(tokens)
        ]
    )


def _show_new_account() -> None:
    st.subheader("Add an account", anchor=False)
    with st.form("account", border=False, clear_on_submit=True):
        name = st.text_input("Name", autocomplete="off")
        role = st.selectbox("Role", ACCOUNT_ROLES[::-1], format_func=_describe_role)
        show_action_button(
            "Add the account",
            lambda: _describe_password_link(name, run_operation(create_account, name, role)),
            submit=True,
            type="primary",
        )


def _show_account(account: AccountSummary) -> None:
    role_index = ACCOUNT_ROLES.index(Role(account.role))
    role = st.selectbox(
        "Its role", ACCOUNT_ROLES, role_index, format_func=_describe_role, key=f"role-{account}"
    )
    name = account.name

    def change_role() -> str:
        run_operation(set_account_role, name, role)
        return f"{name} now has the {role} role."

    def create_link() -> ActionResult:
        return _describe_password_link(name, run_operation(create_account_link, name))

    def remove() -> str:
        run_operation(remove_account, name)
        return f"The account {name} is removed."

    with st.container(horizontal=True):
        show_action_button("Change the role", change_role, key=name, disabled=role == account.role)
        show_action_button("Make a password link", create_link, key=name)
        with st.popover("Remove"):
            show_action_button(f"Remove {escape_markdown(name)} and sign them out", remove)


def _show_new_token() -> None:
    st.subheader("Make a token", anchor=False)
    with st.form("token", border=False, clear_on_submit=True):
        label = st.text_input("What it is for", placeholder="VPN login form", autocomplete="off")
        role = st.selectbox("Role", TOKEN_ROLES, format_func=_describe_role)
        days = st.number_input("Days it lasts", value=None, step=1, placeholder="Until revoked")

        def create() -> ActionResult:
            secret = run_operation(create_token, role, label, days)
            return ActionResult(f"Copy this {role} token now. It cannot be shown again.", secret)

        show_action_button("Make the token", create, submit=True, type="primary")


def _revoke_token(token_id: str) -> str:
    run_operation(revoke_token, token_id)
    return f"Token {token_id} is revoked."


def _describe_password_link(name: str, path: str) -> ActionResult:
    return ActionResult(
        f"Give {name} this link, to choose a password. It works once, within 24 hours.",
        secret=f"{get_server_context().url}{path}",
    )


def _describe_role(role: Role) -> str:
    return f"{role}: {ROLE_DESCRIPTIONS[role]}"
