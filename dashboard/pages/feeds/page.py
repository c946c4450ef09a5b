"""The Feeds page: whether events reach the organisation's other systems."""

from dataclasses import replace
from typing import get_args

import streamlit as st

from dashboard.actions import Action, ActionResult, show_action_button
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.clock import get_utc_now
from keyatlas.core.formatting import format_count
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.feeds.positions import Topic
from keyatlas.features.feeds.schemas import FeedView, SeverityName
from keyatlas.features.feeds.service import feeds
from keyatlas.features.feeds.service.feeds import DEFAULT_TOPICS, MAX_LABEL_LENGTH
from keyatlas.features.feeds.sinks.base import DeliveryError, SinkKind

REFRESH_S = 3
TOPIC_LABELS = {
    Topic.ALERTS: "Alerts: each case that opens, grows or is reviewed, and misuse of a link",
    Topic.CHANGES: "Changes to protection or access: settings, accounts, tokens and users",
    Topic.LOGINS: "Logins: the verdict on every attempt",
    Topic.HEADS: "The audit chain's head, every five minutes",
}
ADDRESS_PROMPTS = {
    SinkKind.WEBHOOK: ("Address of the receiver", "https://siem.example.org/keyatlas"),
    SinkKind.FILE: ("Path of a new file on the server", "/var/log/keyatlas/events.jsonl"),
    SinkKind.SPLUNK: ("Address of the HTTP Event Collector", "https://splunk.example.org:8088"),
    SinkKind.NOTIFICATION: (
        "A Slack webhook, a Teams workflow or a mailtos:// address",
        "https://hooks.slack.com/services/…",
    ),
}
KIND_LABELS = {kind: kind.title() for kind in SinkKind} | {
    SinkKind.NOTIFICATION: "Slack, Teams or e-mail"
}
_FORM_SERIAL_KEY = "feeds_form"


def show_page() -> None:
    """Show each feed's state, the form that adds one, and the URLs for polling."""
    st.title("Feeds")
    st.caption("Events hold names, sources and risk scores. They never hold typing times.")
    _show_feeds()
    form_column, polling_column = st.columns(2, border=True)
    with form_column, show_errors():
        _show_add_form()
    with polling_column:
        _show_polling_urls()


@st.fragment(run_every=REFRESH_S)
def _show_feeds() -> None:
    feed_views = run_operation(feeds.list_feeds)
    if not feed_views:
        st.info("Nothing is sent anywhere. Add a destination below to pass alerts on.")
    for feed in feed_views:
        with st.container(border=True, key=f"feed-{feed.id}"), show_errors():
            _show_state(feed)
            _show_actions(feed)


def _get_title(feed: FeedView) -> str:
    return feed.label or f"{feed.kind.title()} {feed.id}"


def _show_state(feed: FeedView) -> None:
    summary_column, backlog_column, delivered_column = st.columns([4, 1, 1])
    with summary_column:
        with st.container(horizontal=True, vertical_alignment="center"):
            if feed.state == "failing":
                st.badge("Failing", icon=":material/error:", color="red")
            elif feed.state == "paused":
                st.badge(f"Paused {feed.paused}", icon=":material/pause:", color="orange")
            elif feed.delivered:
                st.badge("Working", icon=":material/check:", color="green")
            else:
                st.badge("Nothing sent yet", icon=":material/schedule:", color="gray")
            st.markdown(f"**{escape_markdown(_get_title(feed))}**")
        details = [
            feed.to + " through the proxy" * feed.use_proxy + " with its own CA" * feed.has_own_ca,
            f"id {feed.id}",
            f"sends {', '.join(feed.topics)}",
        ]
        if feed.min_severity:
            details.append(f"severity {feed.min_severity} or above")
        if feed.header_names:
            details.append(f"secret headers {', '.join(feed.header_names)}")
        if feed.delivered_at:
            details.append(f"last delivery {format_local_time(feed.delivered_at)}")
        st.caption(escape_markdown(" · ".join(details)))
    backlog_column.metric("Waiting", f"{feed.backlog:,}")
    delivered_column.metric("Delivered", f"{feed.delivered:,}")
    if feed.state == "failing":
        retry = f"The next try is at {format_local_time(feed.retry_at)}." if feed.retry_at else ""
        advice = f"Its events wait. {retry}" if feed.backlog else "Fix that, then send a test."
        st.error(escape_markdown(f"{feed.last_error} {advice}"))
    elif feed.failed_at:
        st.caption(
            escape_markdown(f"Last error, {format_local_time(feed.failed_at)}: {feed.last_error}")
        )


def _show_actions(feed: FeedView) -> None:
    def toggle_pause() -> str:
        run_operation(feeds.resume_feed if feed.paused else feeds.pause_feed, feed.id)
        return f"Feed {feed.id} is {'resumed' if feed.paused else 'paused'}."

    def skip_backlog() -> str:
        run_operation(feeds.resume_feed, feed.id, skip_backlog=True)
        return f"Feed {feed.id} skipped what was waiting."

    def replace_secret() -> ActionResult:
        return ActionResult(
            _describe_secret(feed.to), run_operation(feeds.replace_feed_secret, feed.id)
        )

    def remove() -> str:
        run_operation(feeds.remove_feed, feed.id)
        return f"Feed {feed.id} is removed."

    key = str(feed.id)
    with st.container(horizontal=True):
        show_action_button(
            "Send a test", lambda: _send_test_event(feed), key=key, progress_text="Sending"
        )
        show_action_button("Resume" if feed.paused else "Pause", toggle_pause, key=key)
        with st.popover("More", key=f"more-{feed.id}"):
            _show_label_form(feed)
            title = _get_title(feed)
            backlog = format_count(feed.backlog, "waiting event", "waiting events")
            if feed.backlog:
                question = f"Skip the backlog of {title}? Its {backlog} will never be sent."
                _confirm(
                    "Skip what is waiting, and go on", question, "Yes, skip", skip_backlog, key
                )
            if feed.kind == SinkKind.WEBHOOK:
                question = f"Replace the secret of {title}? Its receiver will need the new one."
                _confirm("Replace the secret", question, "Yes, replace", replace_secret, key)
            question = f"Remove {title}? It gets no more events, and has {backlog}."
            _confirm("Remove this feed", question, "Yes, remove", remove, key)


def _confirm(label: str, question: str, answer: str, action: Action, key: str) -> None:
    """Draw a button `label` that opens `question`, whose button `answer` runs `action`."""
    state_key = f"feeds_confirming-{label}-{key}"

    def close() -> None:
        st.session_state.pop(state_key, None)

    def run_and_close() -> ActionResult:
        result = action()
        return replace(
            ActionResult(result) if isinstance(result, str) else result, on_success=close
        )

    if not st.session_state.get(state_key):
        st.button(
            label, f"ask-{label}-{key}", on_click=st.session_state.update, args=[{state_key: True}]
        )
        return
    st.warning(escape_markdown(question))
    with st.container(horizontal=True):
        show_action_button(answer, run_and_close, key=key, type="primary")
        st.button("Cancel", f"cancel-{label}-{key}", on_click=close)


def _show_label_form(feed: FeedView) -> None:
    with st.form(f"label-{feed.id}", border=False):
        label = st.text_input("New label", feed.label or "", max_chars=MAX_LABEL_LENGTH)

        def save() -> str:
            run_operation(feeds.update_feed, feed.id, label=label)
            return f"The label of feed {feed.id} is saved."

        show_action_button("Save the label", save, key=feed.id, submit=True)


def _send_test_event(feed: FeedView) -> str:
    try:
        run_operation(feeds.send_test_event, feed.id)
    except DeliveryError:
        return ""  # the failure is stored, and the redrawn page shows it as the feed's state
    return f"The test at {format_local_time(get_utc_now())} was delivered."


def _describe_secret(receiver: str) -> str:
    return f"Give {receiver} this signing secret. It cannot be shown again."


def _show_add_form() -> None:
    st.subheader("Add a destination", anchor=False)
    kinds = list(SinkKind)
    kind = st.radio("Kind", kinds, format_func=KIND_LABELS.__getitem__, horizontal=True) or kinds[0]
    serial = st.session_state.get(_FORM_SERIAL_KEY, 0)
    with st.form(f"feed-{kind}-{serial}", border=False):
        label, example = ADDRESS_PROMPTS[kind]
        address = st.text_input(label, placeholder=example, autocomplete="off")
        token = st.text_input("HEC token", type="password") if kind == SinkKind.SPLUNK else None
        feed_label = st.text_input("Label", max_chars=MAX_LABEL_LENGTH, autocomplete="off")
        topics = [
            t for t, text in TOPIC_LABELS.items() if st.checkbox(text, t in DEFAULT_TOPICS[kind])
        ]
        from_start = st.toggle("Also send all that is stored")
        min_severity = st.selectbox(
            "Lowest severity to send", get_args(SeverityName), None, placeholder="Send all"
        )
        is_http = kind in (SinkKind.WEBHOOK, SinkKind.SPLUNK)
        use_proxy = is_http and st.toggle("Go through the server's proxy")
        ca_pem, header_name, header_value = None, "", ""
        if is_http:
            with st.expander("Secret request header"):
                header_name = st.text_input("Header name", placeholder="X-Api-Key").strip()
                header_value = st.text_input("Header value", type="password").strip()
            with st.expander("Private certificate authority"):
                ca_pem = st.text_area("PEM certificates to trust in place of the public roots")

        def add() -> ActionResult:
            added = run_operation(
                feeds.add_feed,
                kind,
                address,
                topics,
                from_start=from_start,
                use_proxy=use_proxy,
                label=feed_label,
                ca_pem=ca_pem,
                min_severity=min_severity,
                headers={header_name: header_value} if header_name or header_value else None,
                token=token,
            )
            return ActionResult(
                _describe_secret("the receiver") if added.secret else "The destination is added.",
                secret=added.secret,
                on_success=lambda: st.session_state.update({_FORM_SERIAL_KEY: serial + 1}),
            )

        show_action_button("Add the destination", add, submit=True, type="primary")


def _show_polling_urls() -> None:
    api = f"{get_server_context().url}/api/v1"
    st.subheader("Or let them fetch", anchor=False)
    st.write("A SIEM can ask for the same OCSF events by cursor, with an auditor token.")
    st.code(f"{api}/events?cursor=start", language=None, wrap_lines=True)
    st.write("Prometheus can read the server's figures with a wall token, which sees no names.")
    st.code(f"{api}/metrics", language=None, wrap_lines=True)
    st.caption("Tokens are made in Settings.")
