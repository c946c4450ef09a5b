"""The Privacy page: export, legal hold and erasure of a user's data."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.components.downloads import bind_download
from dashboard.components.job_view import show_job_status
from dashboard.components.linked_user import resolve_linked_user
from dashboard.pages.privacy.withdrawals import show_withdrawals
from dashboard.session import can_run, run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.names import normalise_name
from keyatlas.features.configuration.service.settings import read_configuration
from keyatlas.features.privacy.mentions import Mention, list_redactable_ids
from keyatlas.features.privacy.service.erasure import (
    DataSubject,
    erase_user,
    get_erasure_progress,
    list_data_subjects,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.privacy.service.personal_data import (
    export_personal_data,
    release_personal_data,
)
from keyatlas.features.privacy.service.receipts import list_erasure_receipts
from keyatlas.features.privacy.service.retention import get_expiry_pause

MAX_DISPLAYED_RECEIPTS = 20


def show_page() -> None:
    st.title("Privacy")
    retention_days = run_operation(read_configuration).settings.retention_days
    st.caption(
        f"Typing rhythm is biometric data. Logins are kept for {retention_days} days, and "
        "enrolment for as long as the person is enrolled."
    )
    if paused_at := run_operation(get_expiry_pause):
        st.warning(
            f"Expiry is paused at {format_local_time(paused_at)}: the server was then down, or "
            "its clock jumped, for more than a day. It resumes after a week of running. "
            "Check the clock.",
            icon=":material/schedule:",
        )
    show_withdrawals()
    if subjects := {subject.name: subject for subject in run_operation(list_data_subjects)}:
        names, linked_name = list(subjects), resolve_linked_user(subjects, "has no stored data")
        name = st.selectbox(
            "Person",
            names,
            index=names.index(linked_name) if linked_name in names else None,
            placeholder="Whose data to export, hold or erase",
            width=480,
        )
        if held_names := [each.name for each in subjects.values() if each.legal_hold]:
            st.caption(f"On legal hold: {escape_markdown(', '.join(held_names))}.")
        if name in subjects:
            _show_rights(subjects[name])
    else:
        st.info("Nobody is enrolled, so no typing is stored.")
    _show_receipts()


def _show_rights(subject: DataSubject) -> None:
    sections = (_show_export, _show_hold, _show_erasure)
    containers = (*st.columns(2, border=True), st.container(border=True))
    for container, show_section in zip(containers, sections, strict=True):
        with container, show_errors():
            show_section(subject)


def _show_export(subject: DataSubject) -> None:
    st.subheader("Their data", anchor=False)
    st.write(
        "Everything stored about them, with timings, scores, notes and reviews, and possible "
        "mentions of their name. Those can be about other people, so read them before you hand "
        "the file over."
    )
    st.download_button(
        "Download their data",
        bind_download(export_personal_data, subject.name),
        "keyatlas-personal-data.zip",
        "application/zip",
        on_click="ignore",
        icon=":material/download:",
    )
    if can_run(release_personal_data):
        st.caption(
            "The copy at their own link leaves out timings and scores, since a thief of the link "
            "could imitate them. Release those once you know that it is they who ask."
        )
        release = partial(_release_full_copy, subject.name)
        show_action_button("Release the full copy to their link", release, key=subject.name)


def _release_full_copy(name: str) -> str:
    return f"Released until {format_local_time(run_operation(release_personal_data, name))}."


def _show_hold(subject: DataSubject) -> None:
    st.subheader("Legal hold", anchor=False)
    if subject.legal_hold:
        st.warning("On hold: they cannot be erased, and no login expires.", icon=":material/gavel:")
    else:
        st.write("No hold. One would stop their erasure and the expiry of their logins.")
    label = "Lift the hold" if subject.legal_hold else "Place a hold"
    if can_run(set_legal_hold):
        show_action_button(label, partial(_toggle_hold, subject), key=subject.name)


def _toggle_hold(subject: DataSubject) -> str:
    run_operation(set_legal_hold, subject.name, held=not subject.legal_hold)
    return f"The legal hold is {'lifted' if subject.legal_hold else 'placed'}."


def _show_erasure(subject: DataSubject) -> None:
    st.subheader("Erasure", anchor=False)
    if not can_run(erase_user):
        st.write("Only an administrator can erase a person.")
        return
    if subject.legal_hold:
        st.write("Not while the legal hold lasts.")
        return
    preview = run_operation(preview_erasure, subject.name)
    st.write(
        "This deletes, for good:\n"
        + "".join(f"\n- {escape_markdown(line)}" for line in preview.describe_deletions())
    )
    with st.form(f"erase-{subject.name}", border=False, enter_to_submit=False):
        mention_ids = _select_mentions(subject.name, preview.mentions)
        typed_name = st.text_input("Type their name to confirm", autocomplete="off", width=480)
        show_action_button(
            "Erase this person",
            partial(_erase_subject, subject.name, typed_name, mention_ids),
            key=subject.name,
            submit=True,
            icon=":material/delete_forever:",
        )


def _erase_subject(name: str, typed_name: str, mention_ids: list[str]) -> ActionResult:
    if normalise_name(typed_name) != normalise_name(name):
        raise InvalidInputError("That is not their name, so nothing was erased.")
    run_operation(erase_user, name, redact=mention_ids)
    return ActionResult("Erased. The receipt is below.", on_success=st.query_params.clear)


def _select_mentions(name: str, mentions: Sequence[Mention]) -> list[str]:
    """List the possible mentions, and return the ids that the administrator selected."""
    if not mentions:
        st.caption("No other record contains their name.")
        return []
    st.write(
        "Other records contain their name, or a word like it. Each stays as it is unless you "
        "select it below, and the receipt counts those that stay."
    )
    rows = [
        {
            "Id": mention.id,
            "Where": mention.location,
            "About": mention.about or "",
            "Text": mention.text,
            "Can be redacted": f"No. {mention.protection}" if mention.protection else "Yes",
        }
        for mention in mentions
    ]
    st.dataframe(rows)
    texts = {mention.id: mention.text for mention in mentions}
    return st.multiselect(
        "Mentions to redact",
        list_redactable_ids(mentions),
        format_func=lambda mention_id: f"{mention_id}: {texts[mention_id]}",
        placeholder="None",
        # Without a key, a mention that arrives meanwhile would reset the selection.
        key=f"mentions-{name}",
    )


def _show_receipts() -> None:
    st.subheader("Erasures", anchor=False)
    state = show_job_status(get_erasure_progress)
    if state.failure:
        st.caption("The server tries again by itself. The person's rows are gone already.")
    receipts = run_operation(list_erasure_receipts)
    if not receipts:
        st.caption("Nobody has been erased. Each erasure leaves a receipt here that names nobody.")
        return
    for receipt in receipts[:MAX_DISPLAYED_RECEIPTS]:
        stage = "Finished" if receipt.finished_at else "Under way"
        requested_at = format_local_time(receipt.requested_at)
        with st.expander(
            f"{stage}: user {receipt.user_id[:6]}, asked for {requested_at}",
            expanded=receipt is receipts[0],
        ):
            st.text("\n".join(receipt.format_lines()))
    st.download_button(
        "Download all receipts",
        "\n\n".join("\n".join(receipt.format_lines()) for receipt in receipts) + "\n",
        "keyatlas-erasure-receipts.txt",
        on_click="ignore",
        icon=":material/download:",
    )
