"""Buttons that change something: each runs its action once and keeps the result on screen.

A second click makes Streamlit abandon the script run that the first click started, at that run's
next `st.*` call, and start another. Three rules make an action idempotent under that:

- The result is stored in an `_ActionLog`, a plain object whose writes cannot be interrupted.
- A button's widget key holds a generation number, which each success increments. A click on the
  button as it was drawn before the success therefore matches no widget.
- `actions.js` discards the second click of a double click, which could otherwise land on the
  redrawn page, such as on the next case's outcome.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import streamlit as st

from dashboard.text import escape_markdown
from keyatlas.core.errors import USER_FACING_ERRORS

_LOG_KEY = "actions.log"
_DOUBLE_CLICK_FILTER = Path(__file__).with_name("actions.js").read_text(encoding="utf-8")


@dataclass(frozen=True, eq=False)
class ActionResult:
    """What an action did.

    `message` is plain text, shown until the next action or page. With a `secret`, such as a
    one-time link, both are shown on every page until the user dismisses them. `on_success` runs
    before the page is redrawn, and is where to change `st.session_state` or `st.query_params`.
    It runs again if it is interrupted, so it must be idempotent.
    """

    message: str = ""
    secret: str | None = None
    on_success: Callable[[], object] | None = None


type Action = Callable[[], ActionResult | str]


@dataclass
class _ActionLog:
    """One browser session's action state. `lock` is held while an action runs."""

    lock: Lock = field(default_factory=Lock)
    generations: Counter[str] = field(default_factory=Counter)
    page: str = ""
    message: str = ""
    errors: dict[str, str] = field(default_factory=dict)
    secrets: list[ActionResult] = field(default_factory=list)
    pending_callbacks: list[Callable[[], object]] = field(default_factory=list)

    def execute(self, key: str, generation: int, action: Action) -> bool:
        """Run `action` unless `generation` has already succeeded. Return False if it failed."""
        with self.lock:
            if generation != self.generations[key]:
                return True
            self.clear_messages()
            try:
                result = action()
            except USER_FACING_ERRORS as error:
                self.errors[key] = str(error)
                return False
            self.generations[key] += 1
            self._store(ActionResult(result) if isinstance(result, str) else result)
            return True

    def clear_messages(self) -> None:
        self.message, self.errors = "", {}

    def dismiss_secret(self, result: ActionResult) -> None:
        self.secrets = [each for each in self.secrets if each is not result]

    def _store(self, result: ActionResult) -> None:
        if result.secret:
            self.secrets.append(result)
        else:
            self.message = result.message
        if result.on_success:
            self.pending_callbacks.append(result.on_success)


def show_action_button(
    label: str,
    action: Action,
    *,
    key: str = "",
    submit: bool = False,
    progress_text: str = "Working",
    **button_options: Any,
) -> None:
    """Draw a button that runs `action` once and then redraws the page.

    `action` returns a message or an `ActionResult`. Once it has changed anything it must not
    draw, or access `st.session_state` or `st.query_params`, where it could be interrupted. A
    user-facing error that it raises is shown under the button. `key` identifies what is acted on,
    where `label` does not. `submit` makes it a form's submit button.
    """
    log, action_key = _get_log(), f"{label}:{key}"
    generation = log.generations[action_key]
    draw_button = st.form_submit_button if submit else st.button
    if draw_button(label, key=_make_widget_key(action_key, generation), **button_options):
        with st.spinner(progress_text):
            succeeded = log.execute(action_key, generation, action)
        if succeeded:
            st.rerun()
    show_action_error(action_key)


def bind_action(key: str, action: Action, *, group: str) -> dict[str, Any]:
    """Return the `key` and `on_click` of a button that runs `action` as it was bound when drawn.

    For actions on data that can change between the drawing and the click. `key` identifies the
    button and what it acts on. The buttons of one `group` share a generation, and the caller
    places `show_action_error(group)`.
    """
    log = _get_log()
    generation = log.generations[group]

    def execute() -> None:
        log.execute(group, generation, action)

    return {"key": _make_widget_key(f"{key}:{group}", generation), "on_click": execute}


def show_action_error(key: str) -> None:
    """Show why the latest action failed, if it was the one with this `key`."""
    if error := _get_log().errors.get(key):
        st.error(escape_markdown(error), icon=":material/error:")


def clear_action_messages() -> None:
    """Remove the latest action's message or error, when the page turns to another subject."""
    _get_log().clear_messages()


def show_action_results(page: str = "") -> None:
    """Wait for a running action, then show the results. Call it before drawing `page`."""
    log = _get_log()
    with log.lock:
        if page != log.page:
            log.page = page
            log.clear_messages()
        while log.pending_callbacks:
            log.pending_callbacks[0]()
            del log.pending_callbacks[0]
    with st.container(key="action-message"):
        if log.message:
            st.success(escape_markdown(log.message), icon=":material/check_circle:")
    with st.container(key="action-secrets"):
        for result in log.secrets:
            _show_secret(log, result)


def install_double_click_filter() -> None:
    """Make the browser discard all but the first click of a multiple click on an action."""
    st.html(f"<script>{_DOUBLE_CLICK_FILTER}</script>", unsafe_allow_javascript=True)


def _show_secret(log: _ActionLog, result: ActionResult) -> None:
    with st.container(border=True):
        st.success(escape_markdown(result.message), icon=":material/key:")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.code(result.secret, language=None, wrap_lines=True)
            key = _make_widget_key("dismiss", id(result))
            st.button("I have copied it", key, on_click=log.dismiss_secret, args=[result])


def _get_log() -> _ActionLog:
    log: _ActionLog = st.session_state.setdefault(_LOG_KEY, _ActionLog())
    return log


def _make_widget_key(action_key: str, generation: int) -> str:
    """Return a key with the prefix that `actions.js` matches, and none of the user's text."""
    return f"action-button-{sha256(action_key.encode()).hexdigest()[:16]}-{generation}"
