"""Inputs for a period, in the viewer's time zone."""

from datetime import date, datetime, time, timedelta

import streamlit as st

from dashboard.text import get_viewer_timezone
from keyatlas.core.errors import InvalidInputError

MIN_DATE = date(2000, 1, 1)


def get_day_start(day: date) -> datetime:
    """Return the midnight at which `day` starts."""
    return datetime.combine(day, time(), get_viewer_timezone())


def prompt_date_range(default_days: int) -> tuple[datetime, datetime]:
    """Draw two date inputs, and return the start of the first day and the end of the last."""
    today = datetime.now(get_viewer_timezone()).date()
    first = st.date_input("From", today - timedelta(days=default_days - 1), MIN_DATE, today)
    last = st.date_input("To", today, MIN_DATE, today)
    return get_day_start(first), get_day_start(last + timedelta(days=1))


def prompt_period_bound(label: str, key: str, *, is_end: bool) -> tuple[date | None, time | None]:
    """Draw a date and an optional time, which the URL holds as `key` and `key`_time."""
    day_column, time_column = st.columns([3, 2])
    day = day_column.date_input(
        label, None, MIN_DATE, key=key, format="YYYY-MM-DD", bind="query-params"
    )
    time_of_day = time_column.time_input(
        "End time" if is_end else "Start time",
        None,
        key=f"{key}_time",
        step=60,
        bind="query-params",
    )
    return day, time_of_day


def resolve_period_bound(
    day: date | None, time_of_day: time | None, *, is_end: bool
) -> datetime | None:
    """Return the start of the day or minute given, or its exclusive end if `is_end`."""
    if day is None:
        if time_of_day is not None:
            raise InvalidInputError(f"The {'end' if is_end else 'start'} time needs a date.")
        return None
    start = datetime.combine(day, time_of_day or time(), get_viewer_timezone())
    length = timedelta(days=1) if time_of_day is None else timedelta(minutes=1)
    return start + length if is_end else start
