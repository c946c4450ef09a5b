"""Text for Streamlit elements: Markdown escaping, and times in the viewer's time zone."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import streamlit as st

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")
# Invisible, and enough to keep an address, emoji code or arrow from being recognised as one.
_WORD_JOINER = "\u2060"
_AUTOLINK_BOUNDARY = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[<-])(?=[->=])", re.IGNORECASE)
_TIMEZONES = available_timezones()


def escape_markdown(text: object) -> str:
    """Return `text` escaped for `st.write`, captions and labels. `st.text` needs no escaping."""
    return _PUNCTUATION.sub(r"\\\1", _AUTOLINK_BOUNDARY.sub(_WORD_JOINER, str(text)))


def get_viewer_timezone() -> ZoneInfo:
    """Return the browser's time zone, or UTC if it is unknown."""
    return ZoneInfo(st.context.timezone if st.context.timezone in _TIMEZONES else "UTC")


def format_local_time(timestamp: datetime) -> str:
    """Return `timestamp` in the viewer's time zone, with the zone's abbreviation."""
    return f"{timestamp.astimezone(get_viewer_timezone()):%Y-%m-%d %H:%M:%S %Z}"
