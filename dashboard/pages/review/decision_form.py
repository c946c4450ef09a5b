"""The outcome buttons, and the line that reports the last action and offers an undo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import streamlit as st

from dashboard.actions import ActionResult, bind_action, show_action_error
from dashboard.session import can_run, run_operation
from keyatlas.core.formatting import format_count
from keyatlas.features.review.labels import describe_profile_update
from keyatlas.features.review.schemas import CaseView
from keyatlas.features.review.service.reviews import (
    UNASSIGNED,
    ReviewResult,
    list_assignees,
    review_sessions,
    undo_reviews,
)

_LAST_ACTION_KEY, _ACTION_GROUP = "review.last", "review"
_BUTTONS = {
    "impostor": ("Impostor", "gpp_bad", "Takes back whatever the profile learned from this."),
    "genuine": ("Genuine", "how_to_reg", "It was the owner. Teaches the profile."),
    "dismissed": ("Dismiss", "close", "Closes it without saying who typed."),
    None: ("Save", "edit_note", "Keeps the note and assignee, and gives no outcome."),
}


@dataclass(frozen=True)
class ReviewSubject:
    """What the buttons act on, as it was when they were drawn."""

    key: str
    seqs: Sequence[int]
    cases: Sequence[CaseView]
    seen_through: int
    on_reviewed: Callable[[], None]

    @property
    def review_seqs(self) -> list[int]:
        """The reviews in force on `cases`."""
        return [case.review_seq for case in self.cases if case.review_seq]


def show_last_action() -> None:
    """Draw the result of this session's last review, with an Undo button."""
    show_action_error(_ACTION_GROUP)
    sentence, review_seqs = st.session_state.get(_LAST_ACTION_KEY, ("", []))
    # Of a fixed height, so that the buttons below stay under the pointer.
    with st.container(horizontal=True, vertical_alignment="center", height=42, border=False):
        if sentence:
            st.markdown(f":material/check_circle: {sentence}", width="content")
        if review_seqs:
            _show_undo_button("Undo", review_seqs)


def show_decision_form(subject: ReviewSubject) -> None:
    """Draw the note, the assignee and the outcome buttons. Each subject keeps its own draft."""
    if not can_run(review_sessions):
        return
    draft_key = f"{subject.key}.{st.session_state.get(_get_draft_counter_key(subject), 0)}"
    with st.container(border=True):
        note, assignee = st.columns([3, 2])
        # A rerun on leaving a field would rebind the buttons to a state that nobody has read yet.
        note.text_input(
            "Note",
            key=f"note.{draft_key}",
            placeholder="Optional",
            on_change="ignore",
            persist_state="session",
        )
        assignee.selectbox(
            "Assignee",
            [*run_operation(list_assignees), UNASSIGNED],
            None,
            format_func=lambda name: name or "Nobody",
            key=f"assignee.{draft_key}",
            placeholder="Leave as it is",
            on_change="ignore",
            persist_state="session",
        )
        with st.container(horizontal=True):
            for outcome, (label, icon, explanation) in _BUTTONS.items():
                decide = partial(_decide, subject, draft_key, outcome)
                st.button(
                    label,
                    help=explanation,
                    icon=f":material/{icon}:",
                    type="secondary" if outcome else "tertiary",
                    **bind_action(f"{label}:{subject.key}", decide, group=_ACTION_GROUP),
                )
            if reviewed := subject.review_seqs:
                label = "Undo review" if len(reviewed) == 1 else f"Undo {len(reviewed)} reviews"
                _show_undo_button(label, reviewed, button_type="tertiary")


def _get_draft_counter_key(subject: ReviewSubject) -> str:
    """Return the state key of the number of drafts submitted, which selects the input widgets."""
    return f"review.draft_count.{subject.key}"


def _show_undo_button(
    label: str,
    review_seqs: Sequence[int],
    button_type: Literal["secondary", "tertiary"] = "secondary",
) -> None:
    undo = bind_action(f"{label}:{review_seqs}", partial(_undo, review_seqs), group=_ACTION_GROUP)
    st.button(label, icon=":material/undo:", type=button_type, **undo)


def _decide(subject: ReviewSubject, draft_key: str, outcome: str | None) -> ActionResult:
    counter_key = _get_draft_counter_key(subject)
    draft_count = st.session_state.get(counter_key, 0)
    result = run_operation(
        review_sessions,
        subject.seqs,
        outcome,
        note=st.session_state[f"note.{draft_key}"],
        assignee=st.session_state[f"assignee.{draft_key}"],
        seen_through=subject.seen_through,
        seen_reviews=subject.review_seqs if outcome else None,
    )
    action_text = {None: "saved", "dismissed": "dismissed"}.get(outcome, f"reviewed as {outcome}")

    def update_page() -> None:
        st.session_state[counter_key] = draft_count + 1
        st.session_state[_LAST_ACTION_KEY] = (
            _describe_result(result, action_text),
            result.review_seqs if outcome else [],
        )
        if outcome:
            subject.on_reviewed()

    return ActionResult(on_success=update_page)


def _undo(review_seqs: Sequence[int]) -> ActionResult:
    sentence = _describe_result(run_operation(undo_reviews, review_seqs), "put back")
    return ActionResult(
        on_success=lambda: st.session_state.update({_LAST_ACTION_KEY: (sentence, [])})
    )


def _describe_result(result: ReviewResult, action_text: str) -> str:
    seqs = result.case_seqs
    sentences = {
        f"Case {seqs[0]} {action_text}."
        if len(seqs) == 1
        else f"{len(seqs)} cases {action_text}.": True,
        describe_profile_update(result.taught, result.retracted): True,
        f"Left out {format_count(result.own_left_out, 'login')} of your own.": result.own_left_out,
        f"{result.already_reviewed} had just been reviewed.": result.already_reviewed,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
