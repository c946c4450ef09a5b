"""The Policies page: each application's mode and rules, with a preview on last week's logins."""

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import can_run, run_operation, show_errors
from dashboard.text import escape_markdown
from keyatlas.features.policy.service import (
    MAX_PASS_MINUTES,
    PolicyPreview,
    delete_policy,
    list_applications,
    list_policies,
    preview_policy,
    read_policy,
    set_policy,
)
from keyatlas.features.policy.validation import DEFAULT_ACTION
from keyatlas.features.verification.policy import Action, Policy, PolicyMode
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS

ACTION_LABELS = {Action.ALLOW: "Allow", Action.STEP_UP: "Step up", Action.DENY: "Deny"}
MODE_LABELS = {
    PolicyMode.MONITOR: "Monitor: allow every login",
    PolicyMode.ENFORCE: "Enforce the rules",
}
FLAG_REASONS = ("replay", "scripted", "burst")


def show_page() -> None:
    """Show the selected application's policy and its preview."""
    st.title("Policies")
    is_editable = can_run(set_policy)
    application = st.selectbox(
        "Application",
        run_operation(list_applications),
        accept_new_options=is_editable,
        placeholder="Type an application's name" if is_editable else None,
        width=400,
    )
    if application is None:
        st.info("No application has a policy or a login in the last seven days.")
        return
    policy = run_operation(read_policy, application)
    # In each widget's key, so that a saved change or another application resets the widgets.
    key = repr(policy)
    rules_column, preview_column = st.columns([2, 3], gap="large")
    with rules_column:
        rules = _edit_rules(policy, key, is_editable)
        _show_save_form(policy, rules, key, is_editable)
    with preview_column, show_errors():
        _show_preview(run_operation(preview_policy, application, rules))


def _edit_rules(policy: Policy, key: str, is_editable: bool) -> dict[str, str]:
    """Draw the rules, and return their edited values as changes to `policy.rules`."""
    st.subheader("Rules", anchor=False)
    st.caption("A rule for `verdict.reason` overrides the rule for that verdict.")
    conditions = {
        *policy.rules,
        *(f"flagged.{reason}" for reason in FLAG_REASONS),
        *(f"unscored.{reason}" for reason in REASON_DESCRIPTIONS if reason not in FLAG_REASONS),
    }
    select_column = st.column_config.SelectboxColumn
    rows = st.data_editor(
        [{"Condition": name, "Action": action.value} for name, action in policy.rules.items()],
        column_config={
            "Condition": select_column(options=sorted(conditions), required=True),
            "Action": select_column(options=[action.value for action in Action], required=True),
        },
        num_rows="dynamic" if is_editable else "fixed",
        disabled=not is_editable,
        key=f"rules-{key}",
    )
    edited = {row["Condition"]: row["Action"] for row in rows if row["Condition"] and row["Action"]}
    return dict.fromkeys(policy.rules, DEFAULT_ACTION) | edited


def _show_save_form(policy: Policy, rules: dict[str, str], key: str, is_editable: bool) -> None:
    application, disabled = policy.application, not is_editable
    mode = st.radio(
        "Mode",
        list(PolicyMode),
        index=list(PolicyMode).index(policy.mode),
        format_func=MODE_LABELS.__getitem__,
        disabled=disabled,
        key=f"mode-{key}",
    )
    with st.expander("Forward auth"):
        origins = st.text_area(
            "Registered origins, one per line",
            "\n".join(policy.origins),
            placeholder="https://wiki.example.org",
            disabled=disabled,
            key=f"origins-{key}",
        )
        pass_minutes = st.number_input(
            f"Minutes for which a passed challenge lasts, up to {MAX_PASS_MINUTES}",
            value=policy.pass_minutes,
            disabled=disabled,
            key=f"minutes-{key}",
        )
        proxy_step_up = st.checkbox(
            "The proxy guards `/_keyatlas-step-up` with a second factor",
            policy.proxy_step_up,
            disabled=disabled,
            key=f"step-up-{key}",
        )
    if disabled:
        return

    def save_policy() -> str:
        saved = run_operation(
            set_policy,
            application,
            mode=mode,
            rules=rules,
            origins=origins.split(),
            pass_minutes=pass_minutes,
            proxy_step_up=proxy_step_up,
        )
        return f"The policy of {application} is saved, in {saved.mode} mode."

    def remove_policy() -> ActionResult:
        run_operation(delete_policy, application)
        return ActionResult(f"The policy of {application} is deleted.")

    show_action_button("Save", save_policy, key=application, type="primary")
    if policy in run_operation(list_policies):
        with st.popover("Delete"):
            st.write("Its API logins are then all allowed, and forward auth refuses everybody.")
            show_action_button("Delete the policy", remove_policy, key=application)


def _show_preview(preview: PolicyPreview) -> None:
    st.subheader("Had these rules been enforced for the last seven days", anchor=False)
    if not preview.attempt_count:
        st.info(f"No login to {escape_markdown(preview.application)} in the last seven days.")
        return
    for column, (action, total) in zip(st.columns(3), preview.totals.items(), strict=True):
        share = total.attempt_count / preview.attempt_count
        column.metric(ACTION_LABELS[action], f"{share:.1%}")
        column.caption(f"Attempts: {total.attempt_count:,}. Users: {total.user_count:,}.")
    st.dataframe(
        [
            {
                "Verdict": row.verdict,
                "Reasons": ", ".join(row.reasons),
                "Action": row.action.value,
                "Attempts": row.attempt_count,
                "Users": row.user_count,
            }
            for row in preview.rows
        ]
    )
    st.caption("Each retry counts as an attempt. Logins of users who opted out are not counted.")
