"""An export that stays on its page after it is prepared, until the next erasure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import run_operation
from keyatlas.features.audit.service.evidence import count_erasures


@dataclass(frozen=True)
class PreparedExport[Description, Content]:
    """`content` is None after an erasure. `description` is kept, so it must name no user."""

    description: Description
    content: Content | None
    erasure_count: int


def show_prepare_button(
    label: str, key: str, export: Callable[[], tuple[object, object]], **button_options: Any
) -> None:
    """Draw a button that keeps the description and content that `export` returns under `key`."""

    def prepare() -> ActionResult:
        erasure_count = run_operation(count_erasures)
        prepared = PreparedExport(*export(), erasure_count)
        return ActionResult(on_success=lambda: st.session_state.update({key: prepared}))

    show_action_button(label, prepare, progress_text="Writing the export", **button_options)


def get_prepared_export(key: str) -> PreparedExport[Any, Any] | None:
    """Return the export kept under `key`, less its content if a user was erased since."""
    prepared: PreparedExport[Any, Any] | None = st.session_state.get(key)
    if prepared and prepared.erasure_count != (erasure_count := run_operation(count_erasures)):
        prepared = PreparedExport(prepared.description, None, erasure_count)
        st.session_state[key] = prepared
    return prepared
