"""Mounts an ES module from `/assets/` on a page, and keeps it alive across reruns."""

from pathlib import Path
from typing import Any

import streamlit as st
from pydantic_core import to_json

_LOADER = Path(__file__).with_name("browser_view.js").read_text(encoding="utf-8")


def show_browser_view(module: str, data: object, *, key: str) -> Any:
    """Mount `/assets/<module>.js`, and return the last value that it passed to `send`.

    The module exports `create(host, send)`, which returns `{update(data), destroy()}`. `data` may
    contain dataclasses.
    """
    mount = st.components.v2.component("browser_view", js=_LOADER)
    # As text, since Streamlit would turn whatever looks like a table into Arrow.
    payload = {"module": module, "json": to_json(data, inf_nan_mode="null").decode()}
    return mount(key=key, data=payload, on_sent_change=lambda: None).get("sent")
