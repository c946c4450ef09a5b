"""The Settings page: general settings, the target FMR, the fixed password, accounts and tokens."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.components.threshold_preview import show_threshold_control
from dashboard.pages.settings.access_view import show_accounts, show_tokens
from dashboard.session import run_operation, show_errors
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.setting_changes import apply_setting_changes
from keyatlas.core.settings import Settings
from keyatlas.features.configuration.service.settings import (
    change_settings,
    read_configuration,
    set_password,
)

# A setting that is in no group is shown in the last.
GROUPS = {
    "Privacy and access": (
        "retention_days",
        "privacy_contact",
        "public_url",
        "sign_in_hours",
        "requests_per_second",
    ),
    "Enrolment and learning": (),
}


def show_page() -> None:
    """Show the selected tab."""
    st.title("Settings")
    views = {
        "General": _show_general,
        "False match rate": show_threshold_control,
        "Fixed password": _show_password,
        "Accounts": show_accounts,
        "API tokens": show_tokens,
    }
    tabs = st.tabs(list(views), key="settings-tab", on_change="rerun")
    for tab, show_view in zip(tabs, views.values(), strict=True):
        if tab.open:
            with tab, show_errors():
                show_view()


def _show_general() -> None:
    settings = run_operation(read_configuration).settings
    fields = Settings.model_json_schema()["properties"]
    grouped = {name for names in GROUPS.values() for name in names}
    ungrouped = [name for name in fields if name not in grouped]
    labels = {name: field["description"] for name, field in fields.items()}
    changes = {}
    for column, (title, names) in zip(st.columns(2, gap="large"), GROUPS.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            for name in names or ungrouped:
                stored = getattr(settings, name)
                if str(entered := _prompt_setting(fields[name], stored)) != str(stored):
                    changes[name] = entered
    is_confirmed = _confirm_shorter_retention(settings, changes)

    def save() -> str:
        changed = apply_setting_changes(settings, changes, labels)
        if not is_confirmed:
            raise InvalidInputError(
                "Nothing was saved. Tick the box to shorten the retention period."
            )
        run_operation(change_settings, changes)
        saved = [labels[name] for name, value in changed if value != getattr(settings, name)]
        return f"Saved: {'; '.join(saved)}." if saved else "Nothing was changed."

    show_action_button("Save", save, type="primary")


def _confirm_shorter_retention(settings: Settings, changes: Mapping[str, Any]) -> bool:
    """Ask for confirmation if `changes` shorten the retention period. Return False until given."""
    entered = changes.get("retention_days", settings.retention_days)
    try:
        days = apply_setting_changes(settings, {"retention_days": entered}).retention_days
    except InvalidInputError:
        return False
    return days >= settings.retention_days or st.checkbox(
        f"I understand that logins older than {days} days will be deleted for good within an hour"
    )


def _prompt_setting(field: dict[str, Any], value: Any) -> bool | str:
    """Draw a setting's input, without limits: the browser would silently drop a value past one."""
    label = field["description"]
    if field["type"] == "boolean":
        return st.toggle(label, value)
    limits = f"From {field['minimum']} to {field['maximum']}" if "minimum" in field else None
    return st.text_input(label, str(value), placeholder=limits)


def _show_password() -> None:
    current = run_operation(read_configuration)
    st.write(
        "Everyone enrolled types this one password, so it is no secret. "
        "**Never use the password of a real account.**"
    )
    if current.password:
        st.code(current.password.text, language=None, width="content")
        closing = "with" if current.password.closing_return else "without"
        st.caption(f"{current.key_count} timed keys, {closing} a closing Return.")
    elif current.key_count:
        st.warning(
            f"An imported file set the length to {current.key_count} keys, but the text is not "
            "known. Enter it below, so that people can enrol and log in."
        )
    else:
        st.info("No password has been set. Choose one below, then invite people.")
    with st.form("password", width=640, clear_on_submit=True, enter_to_submit=False):
        text = st.text_input("New fixed password", autocomplete="off")
        closing_return = st.checkbox("A closing Return is timed too", value=True)
        start_again = st.checkbox(
            "Start again: everyone must enrol anew, and is unscored until then"
        )

        def save() -> str:
            run_operation(
                set_password, text, closing_return=closing_return, start_again=start_again
            )
            return "The password is set."

        show_action_button("Set the password", save, submit=True)
