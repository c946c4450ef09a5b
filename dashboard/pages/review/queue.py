"""The queue: a fragment that refreshes without rerunning the rest of the page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import streamlit as st

from dashboard.actions import clear_action_messages
from dashboard.components.browser_view import show_browser_view
from dashboard.pages.review.selection import INCIDENT, SESSION, Target, open_target, store_row_order
from dashboard.session import can_run, run_operation, show_errors
from keyatlas.core.formatting import format_count
from keyatlas.features.review.labels import CAUSE_TITLES, UNKNOWN_USER_LABEL
from keyatlas.features.review.schemas import CaseView
from keyatlas.features.review.service.cases import Queue, QueueItem, read_queue
from keyatlas.features.review.service.reviews import OUTCOMES, review_sessions

REFRESH_S = 3.0
PAGE_SIZE = 50
_CHECKED_KEY, _GENERATION_KEY, _ROW_LIMIT_KEY = (
    "review.checked",
    "review.generation",
    "review.row_limit",
)
_VERDICT_BY_CAUSE = {"abandoned": "uncertain", "burst": "uncertain", "unscored": "unscored"}


@dataclass(frozen=True)
class QueueView:
    """One tab of the queue."""

    states: tuple[str, ...]
    empty_message: str
    only_mine: bool = False

    def read(self, limit: int) -> Queue:
        return run_operation(read_queue, self.states, only_mine=self.only_mine, limit=limit)


VIEWS = {
    "Open": QueueView(("open",), "Nothing waits for review. New cases appear here by themselves."),
    "Mine": QueueView(("open",), "No open case is assigned to you.", only_mine=True),
    "Snoozed": QueueView(("snoozed",), "No case is held back by a snooze."),
    "Reviewed": QueueView(OUTCOMES, "Nothing has been reviewed yet."),
}


@dataclass(frozen=True)
class QueueRow:
    """One row, as review_queue.js reads it."""

    key: str
    name: str
    summary: str
    verdict: str
    risk: float | None
    tags: list[str]
    at: datetime


def build_case_row(case: CaseView) -> QueueRow:
    """Return the row of a single case."""
    tags = {
        "provisional": case.provisional,
        "got in": case.last_verdict == "accepted" and case.cause != "reported",
        "tried again": case.state == "open" and case.outcome,
        case.state: case.state != "open",
        f"for {case.assignee}": case.assignee,
    }
    return QueueRow(
        key=Target(SESSION, case.seq).key,
        name=case.user or UNKNOWN_USER_LABEL,
        summary=f"{CAUSE_TITLES[case.cause]} · {format_count(case.tries, 'try', 'tries')}",
        verdict=_VERDICT_BY_CAUSE.get(
            case.cause, case.last_verdict if case.cause == "reported" else "flagged"
        ),
        risk=case.risk,
        tags=[tag for tag, applies in tags.items() if applies],
        at=case.last_at,
    )


def build_queue_row(item: QueueItem) -> QueueRow:
    """Return the row of a case or of an incident."""
    row, incident = build_case_row(item.case), item.incident
    if incident is None:
        return row
    if item.cases == 1:
        return replace(row, tags=[*row.tags, "incident"])
    counts = f"{item.users} users" if item.users > 1 else format_count(item.tries, "try", "tries")
    return QueueRow(
        key=Target(INCIDENT, incident.seq).key,
        name=incident.subject,
        summary=f"{counts} · {incident.title}",
        verdict=row.verdict,
        risk=row.risk,
        tags=["incident", *_build_incident_tags(item)],
        at=item.last_at,
    )


def _build_incident_tags(item: QueueItem) -> list[str]:
    """Return a tag per state and assignee, with its case count unless it covers every case."""
    counts = {state: count for state, count in item.cases_by_state.items() if state != "open"}
    counts |= {f"for {name}": count for name, count in item.cases_by_assignee.items()}
    return [tag if count == item.cases else f"{count:,} {tag}" for tag, count in counts.items()]


def get_checked_targets() -> list[Target]:
    """Return the targets whose checkboxes are checked."""
    return [Target.from_key(key) for key in st.session_state.get(_CHECKED_KEY, [])]


def clear_checked_targets() -> None:
    """Uncheck all rows. A new generation makes the browser drop its own selection too."""
    st.session_state[_CHECKED_KEY] = []
    st.session_state[_GENERATION_KEY] = st.session_state.get(_GENERATION_KEY, 0) + 1


def reset_queue() -> None:
    """Clear the checkboxes, the open target and the paging."""
    clear_checked_targets()
    open_target(None)
    st.session_state[_ROW_LIMIT_KEY] = PAGE_SIZE


@st.fragment(run_every=REFRESH_S)
def show_queue(view: QueueView, selected: Sequence[Target], *, is_selection_empty: bool) -> None:
    """Draw the queue, highlighting the first of `selected` that it lists."""
    with show_errors():
        queue = view.read(st.session_state.get(_ROW_LIMIT_KEY, PAGE_SIZE))
        if is_selection_empty and queue.items:
            st.rerun()
        counts, rows = queue.counts, [build_queue_row(item) for item in queue.items]
        reviewed = sum(counts[outcome] for outcome in OUTCOMES)
        st.caption(
            f"{counts['open']:,} open · {counts['snoozed']:,} snoozed · {reviewed:,} reviewed"
        )
        keys = [row.key for row in rows]
        store_row_order(keys)
        selected_key = next((target.key for target in selected if target.key in keys), None)
        show_rows("Queue", rows, selected_key, "68vh", can_check=can_run(review_sessions))
        if not rows:
            st.info(view.empty_message, icon=":material/done_all:")
        if queue.more:
            st.button("Show more", on_click=_show_more, args=[len(rows)], type="tertiary")


def show_rows(
    label: str,
    rows: Sequence[QueueRow],
    selected: str | None,
    height: str,
    *,
    can_check: bool = False,
) -> None:
    """Draw `rows` in a list of CSS `height`, and apply the browser's latest event."""
    generation = st.session_state.get(_GENERATION_KEY, 0)
    props = {"label": label, "rows": rows, "selected": selected, "height": height}
    event = show_browser_view(
        "review_queue", props | {"can_check": can_check, "generation": generation}, key=label
    )
    last_event_key = f"review.last_event.{label}"
    if event is None and can_check:
        st.session_state[_CHECKED_KEY] = []
    if event and event["at"] != st.session_state.get(last_event_key):
        st.session_state[last_event_key] = event["at"]
        if can_check and event["generation"] == generation:
            st.session_state[_CHECKED_KEY] = event["checked"]
        if event["open"]:
            clear_action_messages()
            open_target(Target.from_key(event["open"]))
        st.rerun()


def _show_more(row_count: int) -> None:
    st.session_state[_ROW_LIMIT_KEY] = row_count + PAGE_SIZE
