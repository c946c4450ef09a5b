"""The Review page acts on what it shows, and keeps what the analyst has entered."""

from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.typists import ENROLLED, build_login_body

repetitions = count()


@pytest.fixture(scope="module")
def api(server):
    return server.api("analyst")


def create_case(api, user_index, **fields):
    """Send an attempt slow enough to be flagged, and return its case's number."""
    body = build_login_body(ENROLLED[user_index], next(repetitions), **fields)
    body["keys"] = (np.array(body["keys"]) * 4).tolist()
    assert api.post("/api/v1/attempts", json=body).json()["verdict"] == "flagged"
    return api.get(f"/api/v1/attempts/{body['id']}").json()["seq"]


def post_review(api, seqs, **fields):
    api.post("/api/v1/reviews", json={"attempts": seqs, **fields}).raise_for_status()


def get_session(api, seq):
    return api.get(f"/api/v1/sessions/{seq}").json()


def find_line(page, seq):
    return page.locator(f"[aria-label=Queue] [data-key='session:{seq}']")


def find_button(page, label):
    return page.locator("[class*=st-key-action-button] button:visible", has_text=label)


def test_snoozes_dialog_survives_arriving_case(server, api, browser):
    with server.page(browser, "/review", "analyst", "idle") as page:
        page.get_by_role("radio", name="Mine").click()
        expect(page.get_by_text("No open case is assigned to you.")).to_be_visible()
        page.get_by_role("button", name="Snoozes").click()
        page.get_by_label("Why").fill("Half written")
        seq = create_case(api, 0)
        post_review(api, [seq], assignee="idle")
        expect(page.get_by_text(f"Case {seq}, open.")).to_be_attached()
        page.get_by_role("dialog").get_by_label("User").click()
        expect(page.get_by_label("Why")).to_have_value("Half written")


def test_draft_note_survives_ticking_and_opening_another_case(server, api, browser):
    first, second = create_case(api, 1), create_case(api, 2)
    with server.page(browser, f"/review?session={first}", "analyst") as page:
        note = page.get_by_label("Note")
        note.fill("Draft")
        find_line(page, second).get_by_role("checkbox").check()
        page.get_by_role("button", name="Untick all").click()
        expect(note).to_have_value("Draft")
        find_line(page, second).get_by_role("button").click()
        expect(page.get_by_text(f"Case {second}, open.")).to_be_visible()
        expect(note).to_have_value("")
        find_line(page, first).get_by_role("button").click()
        expect(note).to_have_value("Draft")
        find_button(page, "Save").click()
        expect(page.get_by_text(f"Case {first} saved.")).to_be_visible()
        expect(note).to_have_value("")
    assert [step["note"] for step in get_session(api, first)["steps"]] == ["Draft"]


def test_outcome_over_colleagues_newer_review_is_refused(server, api, browser):
    seq = create_case(api, 3)
    post_review(api, [seq], outcome="dismissed")
    with server.page(browser, f"/review?session={seq}", "analyst") as page:
        expect(page.get_by_text(f"Case {seq}, dismissed.")).to_be_visible()
        post_review(api, [seq], outcome="impostor")
        page.get_by_label("Note").fill("Second opinion")
        find_button(page, "Dismiss").click(delay=300)
        expect(page.get_by_text("has just reviewed this as impostor")).to_be_visible()
        expect(page.get_by_label("Note")).to_have_value("Second opinion")
    assert get_session(api, seq)["case"]["state"] == "impostor"


def test_outcome_double_click_reviews_one_case(server, api, browser):
    seq, _ = create_case(api, 4), create_case(api, 5)
    dismissed_count = api.get("/api/v1/queue").json()["counts"]["dismissed"]
    with server.page(browser, "/review", "analyst") as page:
        find_line(page, seq).get_by_role("button").click()
        expect(page.get_by_text(f"Case {seq}, open.")).to_be_visible()
        find_button(page, "Dismiss").dblclick(delay=100)
        expect(page.get_by_text(f"Case {seq} dismissed.")).to_be_visible()
        expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    assert api.get("/api/v1/queue").json()["counts"]["dismissed"] == dismissed_count + 1


def test_incident_in_mine_reviews_only_own_cases_and_shows_the_review(server, api, browser):
    seqs = [create_case(api, index, source="198.18.0.1") for index in range(5)]
    with server.page(browser, "/review", "analyst", "owner") as page:
        post_review(api, seqs[:2], assignee="owner")
        incident = page.locator("[aria-label=Queue] li", has_text="198.18.0.1")
        expect(incident).to_contain_text("2 for owner")
        page.get_by_role("radio", name="Mine").click()
        expect(page.get_by_text("The buttons act on the 2 cases")).to_be_visible()
        page.get_by_label("Note").fill("Both are mine")
        find_button(page, "Impostor").click()
        expect(page.get_by_text("2 cases reviewed as impostor.")).to_be_visible()
        page.get_by_role("radio", name="Reviewed").click()
        expect(incident).to_contain_text("impostor")
        history = page.get_by_text("2 cases: owner reviewed it as impostor.")
        expect(history).to_contain_text("Both are mine")
    states = [get_session(api, seq)["case"]["state"] for seq in seqs]
    assert states == ["impostor"] * 2 + ["open"] * 3
