"""The Search page's period, and its filters in the URL."""

import re
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from dashboard.components import periods
from keyatlas.core.errors import InvalidInputError
from tests.support.typists import ENROLLED, build_login_body

ZONE = ZoneInfo("Europe/Berlin")
# Daylight saving time ends, so this day has 25 hours.
DAY = date(2026, 10, 25)


@pytest.mark.parametrize(
    ("time_of_day", "is_end", "expected"),
    [
        (None, False, "2026-10-25T00:00:00+02:00"),
        (None, True, "2026-10-26T00:00:00+01:00"),
        (time(9, 30), False, "2026-10-25T09:30:00+01:00"),
        (time(0, 0), True, "2026-10-25T00:01:00+02:00"),
    ],
)
def test_resolve_period_bound_includes_whole_unit(monkeypatch, time_of_day, is_end, expected):
    monkeypatch.setattr(periods, "get_viewer_timezone", lambda: ZONE)
    assert periods.resolve_period_bound(DAY, time_of_day, is_end=is_end).isoformat() == expected


def test_resolve_period_bound_rejects_time_without_date():
    with pytest.raises(InvalidInputError, match="end time needs a date"):
        periods.resolve_period_bound(None, time(9), is_end=True)


def test_search_filters_round_trip_through_url(server, browser):
    for typist in ENROLLED[:2]:
        body = build_login_body(typist, 1, device=f"desk-{typist.name}")
        server.api("agent").post("/api/v1/attempts", json=body).raise_for_status()
    received_at = server.api("analyst").get(f"/api/v1/attempts/{body['id']}").json()["received_at"]
    day = datetime.fromisoformat(received_at).astimezone(UTC).date()
    path = f"/search?from={day}&to={day}"
    with server.page(browser, path, timezone_id="UTC") as page:
        rows = page.get_by_role("table", name="Attempts").locator("tbody tr")
        expect(rows).to_have_count(2)
        page.get_by_label("Device", exact=True).fill(body["device"])
        page.keyboard.press("Enter")
        expect(rows).to_have_count(1)
        page.get_by_role("combobox", name="Review state").click()
        page.get_by_role("option", name="Impostor").click()
        expect(page).to_have_url(re.compile("state=Impostor"))
        page.reload()
        expect(page.get_by_label("Device", exact=True)).to_have_value(body["device"])
        expect(page.get_by_text("No login matches.")).to_be_visible()
        page.goto("/search?to=2020-01-01")
        expect(page.get_by_text("No login matches.")).to_be_visible()
