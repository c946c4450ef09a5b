"""One user's progress, and the controls that manage their enrolment."""

from datetime import datetime, time
from functools import partial
from urllib.parse import urlencode

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.pages.people.invitations import store_new_links
from dashboard.session import can_run, run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time, get_viewer_timezone
from keyatlas.features.enrolment.invitee_list import Invitation
from keyatlas.features.enrolment.service import invitations, users
from keyatlas.features.enrolment.service.roster import PersonDetail, Stage, read_person
from keyatlas.features.privacy.service.consent import exempt_user
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service import profiles
from keyatlas.features.visualisation.service.trial_logins import read_trial_logins

NEW_LINK_MESSAGE = "The new link is at the top of the page."
STAGE_DESCRIPTIONS = {
    Stage.INVITED: "Invited, and has not answered the notice yet.",
    Stage.ENROLLING: "Enrolling.",
    Stage.PROTECTED: "Protected.",
    Stage.PROTECTED_BY_OWN_PASSWORD: "Protected when they type their own password.",
    Stage.SUSPENDED: "Suspended: their logins are not scored.",
    Stage.WITHDRAWAL_PENDING: "Withdrew consent. It awaits approval on the Privacy page.",
    Stage.EXEMPT: "Exempt: they declined or withdrew, so no timings are kept and no alerts raised.",
}


def show_user_detail(name: str) -> None:
    """Render the user's progress, and the sections that the viewer's role allows."""
    person = run_operation(read_person, name)
    _show_progress(person)
    _show_page_links(person)
    has_opted_out = person.stage in (Stage.EXEMPT, Stage.WITHDRAWAL_PENDING)
    sections = [
        ("Who enrolled", _show_sittings, bool(person.sittings)),
        ("Invitation link", _show_link, can_run(invitations.reissue_link)),
        ("Aliases", _show_aliases, can_run(invitations.add_alias) or bool(person.aliases)),
        (
            "Top-up on another keyboard",
            _show_top_up,
            can_run(users.allow_top_up) and not has_opted_out,
        ),
        (
            "Learning from logins",
            _show_adaptation,
            can_run(profiles.freeze_profile) and person.done > 0,
        ),
        (
            "Suspend, reset or exempt",
            _show_deactivation,
            can_run(users.suspend_user) and not has_opted_out,
        ),
    ]
    for title, show_section, is_available in sections:
        if is_available:
            is_expanded = show_section is _show_sittings and person.awaits_confirmation
            with st.expander(title, expanded=is_expanded), show_errors():
                show_section(person)


def _build_widget_key(control: str, person: PersonDetail) -> str:
    """Return a key unique to `person`, so that no input carries over to another user."""
    return f"{control}-{person.name.encode().hex()}"


def _show_progress(person: PersonDetail) -> None:
    st.markdown(f"**{STAGE_DESCRIPTIONS[person.stage]}**")
    if person.stage not in (Stage.EXEMPT, Stage.INVITED, Stage.PROTECTED_BY_OWN_PASSWORD):
        repetitions = f"{person.done:,} of {person.target:,} repetitions. {person.trust.sentence}"
        st.progress(min(1.0, person.done / person.target), repetitions)


def _show_page_links(person: PersonDetail) -> None:
    is_protected = person.stage == Stage.PROTECTED
    pages = [
        ("search", "Logins", True),
        ("map", "Map", is_protected or person.stage == Stage.PROTECTED_BY_OWN_PASSWORD),
        ("explore", "Explore", is_protected),
        ("try-login", "Try a login", is_protected and can_run(read_trial_logins)),
        ("privacy", "Export or erase" if can_run(erase_user) else "Privacy", True),
    ]
    query = urlencode({"user": person.name})
    links = [f"[{label}](/{path}?{query})" for path, label, is_available in pages if is_available]
    st.markdown(" · ".join(links))


def _show_sittings(person: PersonDetail) -> None:
    st.dataframe(
        [
            {
                "Sitting": sitting.number,
                "Started": format_local_time(sitting.started_at),
                "Typed": sitting.repetitions,
                "From": ", ".join(sitting.devices or sitting.recorders),
            }
            for sitting in person.sittings
        ],
        hide_index=True,
    )
    if not can_run(users.confirm_user):
        st.write("Confirmed by an administrator." if person.confirmed else "Not confirmed yet.")
        return
    if person.confirmed:
        st.write("Confirmed as their own typing.")
    else:
        st.write("Anyone who had the link could have typed. Ask them whether these were theirs.")

    def toggle_confirmation() -> str:
        run_operation(users.confirm_user, person.name, confirmed=not person.confirmed)
        return f"The enrolment of {person.name} is {'not ' * person.confirmed}confirmed."

    label = "Take the confirmation back" if person.confirmed else "Confirm that it was them"
    show_action_button(label, toggle_confirmation, key=person.name)
    with st.popover("Discard a sitting"):
        numbers = [sitting.number for sitting in person.sittings]
        number = st.selectbox(
            "Sitting", numbers, index=None, key=_build_widget_key("sitting", person)
        )

        def discard() -> str:
            count = run_operation(users.discard_sitting, person.name, number or 0)
            return f"Discarded {count} repetitions of {person.name}."

        show_action_button("Discard it", discard, key=person.name, disabled=number is None)


def _show_link(person: PersonDetail) -> None:
    if person.has_link:
        st.write("They have a link. A new one replaces it, and their progress stays.")
    else:
        st.write("They have no link. With one they can enrol, get their data or withdraw.")

    def reissue_link() -> ActionResult:
        return _describe_new_link(run_operation(invitations.reissue_link, person.name))

    def revoke() -> str:
        run_operation(invitations.revoke_link, person.name)
        return f"{person.name} has no link now."

    with st.container(horizontal=True):
        show_action_button("Make a new link", reissue_link, key=person.name)
        if person.has_link:
            show_action_button("Revoke the link", revoke, key=person.name)


def _describe_new_link(invitation: Invitation, message: str = "") -> ActionResult:
    return ActionResult(
        f"{message} {NEW_LINK_MESSAGE}".strip(), on_success=lambda: store_new_links([invitation])
    )


def _show_aliases(person: PersonDetail) -> None:
    def remove(alias: str) -> str:
        run_operation(invitations.remove_alias, person.name, alias)
        return f"{alias} no longer stands for {person.name}."

    def add(alias: str) -> str:
        run_operation(invitations.add_alias, person.name, alias)
        return f"{alias} now stands for {person.name}."

    for alias in person.aliases:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(alias)
            if can_run(invitations.remove_alias):
                show_action_button("Remove", partial(remove, alias), key=alias)
    if can_run(invitations.add_alias):
        with st.form(_build_widget_key("alias", person), clear_on_submit=True, border=False):
            alias = st.text_input("Another name that they log in with", placeholder="CORP\\JSmith")
            show_action_button("Add the alias", partial(add, alias), key=person.name, submit=True)


def _show_top_up(person: PersonDetail) -> None:
    st.write("Their next repetitions count even past the target, and if unlike the earlier ones.")
    count = st.number_input("Repetitions", value=users.DEFAULT_TOP_UP_COUNT)

    def allow() -> ActionResult | str:
        run_operation(users.allow_top_up, person.name, count)
        message = f"{person.name} can type {count} repetitions with their invitation link."
        if person.has_link:
            return message
        return _describe_new_link(run_operation(invitations.reissue_link, person.name), message)

    show_action_button("Allow the top-up", allow, key=person.name)


def _show_adaptation(person: PersonDetail) -> None:
    state = "It is frozen: it scores, but learns nothing." if person.frozen else ""
    st.write(f"Logins that the profile has learned from: {person.learned_logins:,}. {state}")

    def toggle_freeze() -> str:
        run_operation(profiles.freeze_profile, person.name, frozen=not person.frozen)
        return f"The profile of {person.name} {'learns again' if person.frozen else 'is frozen'}."

    label = "Unfreeze the profile" if person.frozen else "Freeze the profile"
    show_action_button(label, toggle_freeze, key=person.name)
    with st.popover("Roll back", disabled=not person.learned_logins):
        st.write("If someone else got in, make the profile forget. The enrolment stays.")
        day = st.date_input("Forget logins from this day on", max_value="today")
        since = datetime.combine(day, time.min, get_viewer_timezone())
        show_action_button(
            "Roll back to that day", partial(_roll_back, person, since), key=person.name
        )
        show_action_button("Forget all logins", partial(_roll_back, person, None), key=person.name)


def _roll_back(person: PersonDetail, since: datetime | None) -> str:
    count = run_operation(profiles.roll_back_profile, person.name, since)
    return f"The profile of {person.name} forgot {count:,} logins."


def _show_deactivation(person: PersonDetail) -> None:
    def toggle_suspension() -> str:
        run_operation(users.suspend_user, person.name, suspended=not person.suspended)
        return f"{person.name} is {'no longer ' * person.suspended}suspended."

    def reset() -> ActionResult:
        invitation = run_operation(users.reset_enrolment, person.name)
        return _describe_new_link(invitation, f"The profile of {person.name} is empty.")

    def withdraw() -> str:
        run_operation(exempt_user, person.name)
        return f"{person.name} is exempt."

    st.write("A suspension stops scoring and enrolment, and keeps the profile.")
    show_action_button(
        "Resume" if person.suspended else "Suspend", toggle_suspension, key=person.name
    )
    with st.container(horizontal=True):
        with st.popover("Reset the enrolment"):
            st.write(
                f"{escape_markdown(person.name)} is unprotected until they enrol again, "
                "by a new link."
            )
            show_action_button("Empty the profile", reset, key=person.name, type="primary")
        with st.popover("Withdraw for them"):
            st.write(
                f"Only if {escape_markdown(person.name)} asks. Their timings and logins are erased "
                "for good, unless on legal hold, and only they can agree again."
            )
            show_action_button("Withdraw and erase", withdraw, key=person.name, type="primary")
