"""The Playback tab: the logins of a past period on the map."""

from datetime import datetime, timedelta

import streamlit as st

from dashboard.components.attempt_view import show_attempt
from dashboard.components.browser_view import show_browser_view
from dashboard.pages.map.polling import wait_for_outlines
from dashboard.session import run_operation
from dashboard.text import escape_markdown, get_viewer_timezone
from keyatlas.features.visualisation.map.playback import Playback
from keyatlas.features.visualisation.map.schemas import Atlas
from keyatlas.features.visualisation.service.map_views import read_playback

SPANS = {
    "Last 10 minutes": timedelta(minutes=10),
    "Last hour": timedelta(hours=1),
    "Last day": timedelta(days=1),
    "Last week": timedelta(days=7),
}
EXPLANATION_WIDTH_PX, EXPLANATION_HEIGHT_PX = 400, 500
CUSTOM_PERIOD = "Another period"
SAMPLING_HELP = (
    "A busy period is sampled, each verdict by itself, so choose a shorter one to see every login. "
    "Today's map has no place for another password, or for someone who is no longer monitored."
)


def show_playback(atlas: Atlas, name: str | None) -> None:
    """Show the period selector and the player, for the user `name` or for all users."""
    start, end = _select_period()
    playback = run_operation(read_playback, start, end, name)
    with st.container():
        wait_for_outlines(atlas)
        is_sampled = len(playback.moments) < sum(playback.totals.values())
        st.markdown(_format_summary(playback, name), help=SAMPLING_HELP if is_sampled else None)
    if not playback.moments:
        return
    data = {"clusters": atlas.clusters, "impostors": atlas.impostors, "playback": playback}
    with st.container(horizontal=True):
        with st.container():
            seq = show_browser_view("playback", data, key="playback")
        if seq is not None:
            with st.container(width=EXPLANATION_WIDTH_PX, height=EXPLANATION_HEIGHT_PX):
                show_attempt(seq, with_map=False)


def _select_period() -> tuple[datetime, datetime]:
    zone = get_viewer_timezone()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # The period's end is pinned until the selection changes. Otherwise every rerun would
        # restart the playback.
        if "playback_span" not in st.session_state:
            _pin_current_time()
        span = st.segmented_control(
            "Period",
            [*SPANS, CUSTOM_PERIOD],
            default="Last day",
            required=True,
            key="playback_span",
            on_change=_pin_current_time,
            label_visibility="collapsed",
        )
        now: datetime = st.session_state.playback_now
        if span != CUSTOM_PERIOD:
            return now - SPANS[span], now
        minute = timedelta(minutes=1)
        until = now.replace(tzinfo=None, second=0, microsecond=0) + minute
        start = st.datetime_input("From", until - timedelta(days=1), step=minute, width=220)
        end = st.datetime_input(f"To ({now:%Z})", until, step=minute, width=220)
    return start.replace(tzinfo=zone), end.replace(tzinfo=zone)


def _pin_current_time() -> None:
    st.session_state.playback_now = datetime.now(get_viewer_timezone())


def _format_summary(playback: Playback, name: str | None) -> str:
    user_phrase = f" as {escape_markdown(name)}" if name else ""
    total, shown_count = sum(playback.totals.values()), len(playback.moments)
    if not total:
        return f"No login{user_phrase} was scored in this period. Choose a longer one."
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in playback.totals.items())
    summary = f"Logins{user_phrase} in this period: {counts}. They are drawn on today's map."
    if shown_count < total:
        summary += f" Only {shown_count:,} are shown."
    return summary
