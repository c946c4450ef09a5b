"""The Close-up tab: one user's separation from impostors, and their drift."""

import math
from functools import partial

import streamlit as st

from dashboard.components.attempt_view import show_attempt
from dashboard.components.map_view import show_map
from dashboard.pages.map.polling import poll_job
from dashboard.session import run_operation
from dashboard.text import escape_markdown, get_viewer_timezone
from keyatlas.features.visualisation.map.close_up import CloseUp
from keyatlas.features.visualisation.map.drift import DriftSegment
from keyatlas.features.visualisation.map.schemas import Position, Trail
from keyatlas.features.visualisation.service.live import get_last_login_seq
from keyatlas.features.visualisation.service.map_views import prepare_close_up

MAP_HEIGHT_PX = 480
MIN_LABEL_DISTANCE = 0.07  # in map units
LEGEND_LABELS = {"own": "Their own", "other": "Others", "flagged": "Flagged", "outline": None}


def show_close_up(name: str | None) -> None:
    """Show the close-up of the user `name`, or a prompt if it is None."""
    if name is None:
        st.info("Choose a person above, or click a cloud under Everyone.")
        return
    prepare = partial(run_operation, prepare_close_up, name, up_to_seq=_get_pinned_seq(name))
    with st.container():
        close_up = poll_job(prepare)
    if close_up is None:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_format_summary(name, close_up), width="stretch")
        st.button("Refresh", icon=":material/refresh:", on_click=_unpin_seq)
    _show_views(close_up)
    _show_drift(close_up)


def _get_pinned_seq(name: str) -> int:
    """Return a login seq that is fixed per selected user, so that new logins cause no redraw."""
    if st.session_state.get("close_up_of") != name or "close_up_seq" not in st.session_state:
        st.session_state.update(close_up_of=name, close_up_seq=run_operation(get_last_login_seq))
    return int(st.session_state.close_up_seq)


def _unpin_seq() -> None:
    st.session_state.pop("close_up_seq", None)


def _format_summary(name: str, view: CloseUp) -> str:
    others = (
        "synthetic typists, as nobody else is enrolled"
        if view.impostors_are_synthetic
        else "others"
    )
    return (
        f"Of {view.impostor_count} attempts by {others}, "
        f"**{view.impostor_accepted_count} would be accepted** as {escape_markdown(name)} today. "
        f"Of their own last {view.genuine_count}, {view.genuine_accepted_count} would."
        + (
            f" Click one of the last {view.login_count} logins for its details."
            if view.login_count > 1
            else ""
        )
    )


def _show_views(view: CloseUp) -> None:
    user_id = view.user_id
    left, right = st.columns(2)
    with left:
        st.subheader("By score", anchor=False)
        circles = [view.uncertain_disc, view.accepted_disc]
        radial_selection = show_map(
            f"score-{user_id}",
            clusters=circles,
            points=view.radial_points,
            words=LEGEND_LABELS,
            height=MAP_HEIGHT_PX,
        )
        st.caption(
            f"Distance from the centre is the score. The inner circle is exactly the threshold for "
            f"acceptance ({view.accept_up_to:.0f}), and beyond the outer one "
            f"({view.flag_above:.0f}) an attempt is flagged."
        )
    with right:
        st.subheader("By resemblance", anchor=False)
        tsne_selection = show_map(
            f"near-{user_id}", points=view.tsne_points, words=LEGEND_LABELS, height=MAP_HEIGHT_PX
        )
        st.caption(
            "The same attempts laid out by t-SNE, so that similar ones lie together. Point at one "
            f"to see who typed it. Silhouette, own against others: {view.silhouette:.2f}."
        )
    previous_selections = st.session_state.get("close_up_choices", (None, None))
    for previous, current in zip(
        previous_selections, (radial_selection, tsne_selection), strict=True
    ):
        if current != previous:
            st.session_state.close_up_login = current.id if current else None
    st.session_state.close_up_choices = (radial_selection, tsne_selection)
    seq = st.session_state.get("close_up_login")
    with st.container():
        if isinstance(seq, int):
            show_attempt(seq)


def _show_drift(view: CloseUp) -> None:
    user_id, segments = view.user_id, view.drift
    st.subheader("Drift", anchor=False)
    left, right = st.columns(2)
    with left:
        show_map(
            f"drift-{user_id}",
            clusters=[view.outline],
            trails=[
                Trail(
                    [segment.position for segment in segments],
                    user_id,
                    _build_segment_labels(segments),
                )
            ],
            words={"outline": "Their outline on the map"},
            height=MAP_HEIGHT_PX,
        )
    with right:
        rows = [
            {
                "No.": number,
                "When": _format_segment_period(segment),
                "Attempts": segment.attempt_count,
                "Score": round(segment.score),
                "Seconds": segment.duration_ms / 1000,
            }
            for number, segment in enumerate(segments, start=1)
        ]
        seconds = st.column_config.NumberColumn(format="%.2f", help="To type the password")
        st.dataframe(rows, hide_index=True, height="content", column_config={"Seconds": seconds})
        st.caption(
            "The trail joins the middles of their sittings, oldest first: the enrolment, then "
            "accepted logins. The figures are medians, and the score is against today's profile."
        )


def _build_segment_labels(segments: list[DriftSegment]) -> list[str]:
    """Return each segment's number, or "" where it would overlap a later segment's."""
    labelled: dict[int, Position] = {}
    for index in reversed(range(len(segments))):
        if all(
            math.dist(segments[index].position, other) > MIN_LABEL_DISTANCE
            for other in labelled.values()
        ):
            labelled[index] = segments[index].position
    return [str(index + 1) if index in labelled else "" for index in range(len(segments))]


def _format_segment_period(segment: DriftSegment) -> str:
    if segment.period:
        first, last = (moment.astimezone(get_viewer_timezone()) for moment in segment.period)
        end = f"{last:%H:%M}" if last.date() == first.date() else f"{last:%Y-%m-%d}"
        return f"Logins, {first:%Y-%m-%d %H:%M} to {end}"
    first_sitting, last_sitting = segment.sittings or (1, 1)
    return (
        f"Enrolment, sitting {first_sitting}"
        if first_sitting == last_sitting
        else f"Enrolment, sittings {first_sitting} to {last_sitting}"
    )
