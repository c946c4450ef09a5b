"""An analyst's shift and an auditor's review, played in a browser on the demo."""

import csv
import re
from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect

from capture.files.reader import read_attempts
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings, read_configuration
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.review.service.cases import read_queue
from tests.conftest import QUICK_TRAINING
from tests.keyatlas.features.review.harness import MARKUP_NAME
from tests.support.deployment import Deployment, wait_until
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, write_attempts

# They are not in the demo's data, so their cases are the tests' alone.
EXTRA_USERS = [MARKUP_NAME, "bandaged", "traveller", "audited", "remote"]
repetitions = count()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Killed once it has played an attack, and started again at a pace that disturbs no test."""
    directory = tmp_path_factory.mktemp("shift")
    deployment = Deployment(directory / "home")
    data = write_attempts(directory / "cast.csv", [*ENROLLED, IMPOSTORS[0]], count=160)
    deployment.call(change_settings, QUICK_TRAINING)

    def has_source_incident():
        incidents = (item.incident for item in deployment.call(read_queue).items)
        return any(each and each.kind == "source" for each in incidents)

    with deployment.serve("--data", data, "--rate", 50, command="demo") as first:
        wait_until(has_source_incident)
        first.kill()
    others = write_attempts(directory / "others.csv", IMPOSTORS[1:], count=60, names=EXTRA_USERS)
    deployment.call(import_attempts, read_attempts([others]))
    with deployment.serve("--data", data, "--rate", 0.01, command="demo") as server:
        yield server


@pytest.fixture(scope="module")
def api(demo):
    return demo.api("analyst")


def send_flagged_attempt(api, name, **fields):
    """Send an attempt so slow that any model flags it, and return its seq."""
    body = build_login_body(ENROLLED[0], next(repetitions), user=name, **fields)
    body["keys"] = (np.array(body["keys"]) * 4).tolist()
    assert api.post("/api/v1/attempts", json=body).json()["verdict"] == "flagged"
    return api.get(f"/api/v1/attempts/{body['id']}").json()["seq"]


def get_case(api, seq):
    return api.get(f"/api/v1/sessions/{seq}").json()["case"]


def locate_row(page, seq):
    return page.locator(f"[aria-label=Queue] [data-key='session:{seq}']")


def press(page, label):
    page.get_by_role("button", name=re.compile(rf"^(\w+ icon |\w+ )?{label}$")).last.click()


def assert_nothing_was_injected(page):
    assert page.locator("img[src='/x'], img[src='/y']").count() == 0


def test_review_page_supports_analyst_workflow(demo, api, browser):
    markup_seq = send_flagged_attempt(
        api, MARKUP_NAME, source="<b>outside</b>", device="**laptop**"
    )
    with demo.page(browser, "/review", "analyst") as page:
        expect(locate_row(page, markup_seq)).to_contain_text(MARKUP_NAME)
        locate_row(page, markup_seq).get_by_role("button").click()
        expect(page.get_by_role("heading", name="DROP TABLE users;")).to_contain_text("**b** ![i]")
        expect(page.locator(".attempt")).to_contain_text(MARKUP_NAME)
        assert_nothing_was_injected(page)

        page.get_by_label("Note").fill("Rang them: _not_ me")
        arrivals = [
            send_flagged_attempt(api, name) for name in ("traveller", "traveller", "bandaged")
        ]
        expect(locate_row(page, arrivals[-1])).to_be_visible()
        expect(locate_row(page, markup_seq)).to_have_attribute("aria-current", "true")
        press(page, "Impostor")
        expect(page.get_by_text(f"Case {markup_seq} reviewed as impostor.")).to_be_visible()
        expect(locate_row(page, markup_seq)).to_have_count(0)
        [step] = api.get(f"/api/v1/sessions/{markup_seq}").json()["steps"]
        assert (step["by"], step["note"]) == ("the-analyst", "Rang them: _not_ me")
        press(page, "Undo")
        expect(locate_row(page, markup_seq)).to_be_visible()

        for seq in arrivals[:2]:
            locate_row(page, seq).get_by_role("checkbox").check()
        expect(page.get_by_role("heading", name="2 cases ticked")).to_be_visible()
        press(page, "Genuine")
        expect(page.get_by_text("reviewed as genuine. Learned from 2 attempts.")).to_be_visible()

        locate_row(page, arrivals[2]).get_by_role("button").click()
        expect(page.get_by_role("heading", name="bandaged")).to_be_visible()
        press(page, "Snooze")
        page.get_by_label("Why").fill("A bandaged hand")
        page.get_by_role("dialog").get_by_role("button", name="Snooze", exact=True).click()
        expect(page.get_by_text("The user is snoozed until")).to_be_visible()
        assert get_case(api, send_flagged_attempt(api, "bandaged"))["state"] == "snoozed"

        spraying = page.get_by_role("button", name="One source tried many accounts").first
        spraying.click()
        expect(page.get_by_text("One source tried many accounts, since")).to_be_visible()
        incident = re.search(r"incident=(\d+)", page.url)[1]
        press(page, "Impostor")
        expect(page.get_by_text(re.compile(r"\d+ cases reviewed as impostor"))).to_be_visible()
        assert api.get(f"/api/v1/incidents/{incident}").json()["counts"]["impostor"] >= 5

        press(page, "Try another threshold")
        page.get_by_role("slider").press("ArrowRight")
        expect(page.get_by_role("dialog")).to_contain_text("At 2%")
        expect(page.get_by_role("dialog")).to_contain_text("Only an administrator can change it.")
        page.keyboard.press("Escape")

        page.get_by_role("link", name="Search").click()
        page.get_by_label("Source", exact=True).fill("<b>out")
        page.keyboard.press("Enter")
        rows = page.get_by_role("table", name="Attempts").locator("tbody tr")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text(MARKUP_NAME)
        expect(rows.get_by_role("link").first).to_have_attribute(
            "href", f"/review?attempt={markup_seq}"
        )
        assert_nothing_was_injected(page)


def test_evidence_page_supports_auditor_workflow(demo, api, browser, tmp_path):
    reviewed, waiting = send_flagged_attempt(api, MARKUP_NAME), send_flagged_attempt(api, "audited")
    api.post("/api/v1/reviews", json={"attempts": [reviewed], "outcome": "impostor"})
    api.post("/api/v1/snoozes", json={"user": "audited", "hours": 1, "note": "=A1 *cast*"})
    with demo.page(browser, "/evidence", "auditor", timezone_id="Asia/Tokyo") as page:

        def locate_case(seq):
            link = page.get_by_role("link", name=f"{seq}", exact=True)
            return page.get_by_role("table", name="Cases").get_by_role("row").filter(has=link)

        expect(locate_case(reviewed)).to_contain_text(
            re.compile(r"JST.*Impostor.*analyst token.*\d+ s")
        )
        expect(locate_case(reviewed)).to_contain_text(MARKUP_NAME)
        expect(locate_case(waiting)).to_contain_text("Not reviewed")
        links = [
            each.get_attribute("href") for each in locate_case(reviewed).get_by_role("link").all()
        ]

        page.get_by_role("tab", name="Sample of accepted logins").click()
        expect(page.get_by_role("table", name="Sample").get_by_role("link").first).to_be_visible()
        page.get_by_role("tab", name="Outages and snoozes").click()
        expect(page.get_by_role("table", name="Outages")).to_contain_text("without warning")
        expect(page.get_by_role("table", name="Snoozes")).to_contain_text("=A1 *cast*")

        page.get_by_role("tab", name="Export").click()
        press(page, "Prepare the export")
        for label in ("HTML report", "CSV", "Parquet"):
            with page.expect_download() as download:
                press(page, label)
            download.value.save_as(tmp_path / download.value.suggested_filename)
        head = page.get_by_text("--head").inner_text().split()[-1]

        page.goto(links[0])
        expect(page.get_by_text(f"Case {reviewed}, impostor.")).to_be_visible()
        expect(page.locator(".attempt")).to_contain_text(MARKUP_NAME)
        expect(page.get_by_role("button", name="Genuine")).to_have_count(0)
        page.goto(links[1])
        expect(page.get_by_text("It gives the same verdict")).to_be_visible()

        page.goto(next(tmp_path.glob("evidence-*.html")).as_uri())
        expect(page.locator("#cases")).to_contain_text(MARKUP_NAME)
        assert_nothing_was_injected(page)

    Deployment(tmp_path / "nowhere").run("evidence", "verify", tmp_path, "--head", head)
    assert demo.deployment.call(verify_trail, head).intact
    [table] = tmp_path.glob("evidence-*.csv")
    demo.deployment.run("score", table, "--out", tmp_path / "again.csv")
    with (tmp_path / "again.csv").open(encoding="utf-8-sig") as file:
        again = [
            locate_case["verdict"]
            for locate_case in csv.DictReader(file)
            if MARKUP_NAME in locate_case["user"]
        ]
    assert set(again) == {"flagged"}


def test_review_page_supports_links_assignment_and_threshold_change(demo, api, browser):
    seqs = [send_flagged_attempt(api, "bandaged", session="twice") for _ in range(2)]
    own, *_ = [send_flagged_attempt(api, "audited", session="often") for _ in range(7)]
    with demo.page(browser, f"/review?attempt={seqs[0]}", "admin", "Audited") as page:
        shown = page.locator(".attempt").get_by_role("link", name="Re-derive")
        expect(shown).to_have_attribute("href", f"/audit?attempt={seqs[0]}")
        page.get_by_text(f"flagged ({seqs[1]})").click()
        expect(shown).to_have_attribute("href", f"/audit?attempt={seqs[1]}")
        page.get_by_role("combobox", name="Assignee").click()
        page.get_by_role("option", name="Audited").click()
        press(page, "Save")
        expect(page.get_by_text("Audited assigned it to Audited.")).to_be_visible()
        press(page, "Dismiss")
        expect(page.get_by_text(f"Case {seqs[0]}, dismissed.")).to_be_visible()
        press(page, "Undo review")
        expect(page.get_by_text("Audited undid the review.")).to_be_visible()

        rows = page.locator("[aria-label=Queue] li")
        rows.first.get_by_role("button").press("ArrowDown")
        expect(rows.nth(1)).to_have_attribute("aria-current", "true")

        page.goto(f"/review?session={own}")
        expect(page.get_by_text("Nobody reviews their own logins.")).to_be_visible()
        expect(page.get_by_role("combobox", name="Tries")).to_be_visible()
        page.goto("/review?session=**1**")
        expect(page.get_by_text("This link is damaged")).to_be_visible()
        press(page, "Try another threshold")
        page.get_by_role("slider").press("ArrowLeft")
        press(page, "Apply 0.5%")
        wait_until(lambda: demo.deployment.call(read_configuration).false_match_rate == 0.005)


def test_review_routes_support_analyst_workflow(demo, api):
    cursor = "0"
    while (page := api.get("/api/v1/case-changes", params={"cursor": cursor}).json())["items"]:
        cursor = page["next"]
    seq = send_flagged_attempt(api, "remote", source="198.18.0.9")
    queue = api.get("/api/v1/queue").json()
    risks = [item["case"]["risk"] or 50 for item in queue["items"]]
    assert risks == sorted(risks, reverse=True)
    body = {"attempts": [seq], "outcome": "dismissed", "seen_through": queue["seen_through"]}
    assert demo.api("auditor").post("/api/v1/reviews", json=body).status_code == 403
    assert demo.api("agent").get("/api/v1/queue").status_code == 403
    assert api.post("/api/v1/reviews", json=body | {"outcome": "fine"}).status_code == 422
    result = api.post("/api/v1/reviews", json=body).json()
    expected = {"source": "198.18.", "state": "dismissed", "verdict": "flagged"}
    [hit] = api.get("/api/v1/search", params=expected).json()["items"]
    assert (hit["login"]["seq"], hit["case"]["review_seq"]) == (seq, result["review_seqs"][0])
    undo = {"reviews": result["review_seqs"]}
    assert [api.post("/api/v1/reviews/undo", json=undo).status_code for _ in "12"] == [200, 409]
    changes = api.get("/api/v1/case-changes", params={"cursor": cursor}).json()["items"]
    kinds = [each["kind"] for each in changes if each["case"]["seq"] == seq]
    assert kinds == ["opened", "reviewed", "review_undone"]
    api.post("/api/v1/snoozes", json={"user": "remote", "hours": 2}).raise_for_status()
    assert "remote" in [each["user"] for each in api.get("/api/v1/snoozes").json()]
    assert api.delete("/api/v1/snoozes", params={"user": "remote"}).status_code == 204
    assert api.get("/api/v1/sessions/99999999").status_code == 404
