"""The Audit, Privacy, Settings and Model pages, used in a browser."""

import json
import re
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from keyatlas.application import open_application
from keyatlas.core.demo_marker import DemoState, Scoreboard, get_marker_path
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.tokens import list_tokens
from keyatlas.features.configuration.service.settings import read_configuration
from tests.support.deployment import TIMEOUT_S, wait_until
from tests.support.enrolment import Enrollee
from tests.support.records import send_traffic
from tests.support.typists import ENROLLED, IMPOSTORS

HOSTILE_NAME = "![x](/assets/icon.svg) **qzx**"
TRAINING_MS = 3 * TIMEOUT_S * 1000


@pytest.fixture(scope="module")
def server(copy_trained_deployment):
    """Its home is marked as a simulated demo's."""
    deployment = copy_trained_deployment()
    state = DemoState(source="simulated", scoreboard=Scoreboard(simulated=True))
    get_marker_path(deployment.data_directory).write_text(state.model_dump_json())
    with open_application(deployment.data_directory) as context:
        Enrollee(context, HOSTILE_NAME, IMPOSTORS[0]).type_until(2)
        send_traffic(context)
    with deployment.serve() as running:
        yield running


def press(page, name):
    page.get_by_role("button", name=name).click()


def choose(page, label, text):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=text).click()


def download_file(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path()


def test_audit_page_shows_an_unknown_head_only_to_its_author(server, browser):
    with server.page(browser, "/audit", "auditor") as page:
        page.get_by_label("An earlier head").fill(f"3:{'0' * 64}")
        press(page, "Verify the trail")
        expect(page.get_by_text("Head 3 is unknown")).to_be_visible()
        expect(page.get_by_text("NOT intact")).to_have_count(0)
    with server.page(browser, "/audit", "admin") as page:
        expect(page.get_by_text("The trail is intact.")).to_be_visible()
        expect(page.get_by_text("Head 3")).to_have_count(0)


def test_audit_page_verifies_rederives_annotates_and_exports(server, browser):
    [decision] = server.deployment.call(search_trail, text="flagged", limit=1)
    with server.page(browser, f"/audit?attempt={decision.attempt_seq}", "auditor") as page:
        expect(page.get_by_text("The decision holds.")).to_be_visible()
        page.get_by_label("A note on this attempt").fill("**Checked** twice")
        press(page, "Add the note")
        expect(page.get_by_text(re.compile(r"the-auditor, .*: \*\*Checked\*\*"))).to_be_visible()

        head = download_file(page, "Export the head").read_text()
        assert server.deployment.call(verify_trail, head).intact
        page.get_by_label("An earlier head").fill(f"999999:{'0' * 64}")
        press(page, "Verify the trail")
        expect(page.get_by_text("its end was cut off")).to_be_visible()
        page.get_by_label("An earlier head").fill(head)
        press(page, "Verify the trail")
        expect(page.get_by_text("The trail is intact.")).to_be_visible()
        press(page, "Re-derive all decisions")
        expect(page.get_by_text("Every decision holds.")).to_be_visible()

        page.get_by_label("Containing").fill("checked")
        page.keyboard.press("Enter")
        expect(page.get_by_test_id("glide-cell-3-0")).to_have_text("annotation")
        table = page.get_by_test_id("stDataFrame")
        table.click(position={"x": 16, "y": 52})
        page.get_by_label("A note on this record").fill("Checked again")
        page.get_by_role("button", name="Add the note").last.click()
        expect(page.get_by_test_id("glide-cell-7-0")).to_contain_text("Checked again")
        press(page, "Export what matches")
        assert len(download_file(page, "Save the CSV file").read_text().splitlines()) == 3


def test_privacy_page_exports_holds_and_erases_user(server, browser):
    with server.page(browser, "/privacy") as page:
        choose(page, "Person", HOSTILE_NAME)
        with ZipFile(download_file(page, "Download their data")) as archive:
            assert json.loads(archive.read("data.json"))["user"]["name"] == HOSTILE_NAME
        press(page, "Place a hold")
        expect(page.get_by_text("Not while the legal hold lasts.")).to_be_visible()
        expect(page.get_by_text(f"On legal hold: {HOSTILE_NAME}.")).to_be_visible()
        press(page, "Lift the hold")
        expect(page.get_by_text("2 enrolment attempts and 0 logins")).to_be_visible()
        press(page, "Erase this person")
        expect(page.get_by_text("nothing was erased")).to_be_visible()
        page.get_by_label("Type their name").fill(HOSTILE_NAME)
        press(page, "Erase this person")
        expect(page.get_by_text("Finished: user")).to_be_visible()
        expect(page.get_by_text("Exports that may hold their data: 2")).to_be_visible()
        assert "qzx" not in page.content()


def test_settings_page_changes_settings_and_access(server, browser):
    call = server.deployment.call
    with server.page(browser, "/settings", color_scheme="dark") as page:
        page.get_by_label("Days for which login attempts are kept").fill("30")
        page.keyboard.press("Enter")
        expect(page.get_by_text("older than 30 days")).to_be_visible()
        press(page, "Save")
        expect(page.get_by_text("Nothing was saved.")).to_be_visible()
        page.get_by_text("older than 30 days").click()
        press(page, "Save")
        wait_until(lambda: call(read_configuration).settings.retention_days == 30)

        page.get_by_role("tab", name="False match rate").click()
        expect(page.get_by_role("button", name="Apply")).to_be_visible()

        page.get_by_role("tab", name="Fixed password").click()
        page.get_by_label("New fixed password").fill("another one")
        press(page, "Set the password")
        expect(page.get_by_text("makes everyone enrol again")).to_be_visible()

        page.get_by_role("tab", name="Accounts").click()
        page.get_by_label("Name", exact=True).fill("colleague")
        press(page, "Add the account")
        link = page.get_by_text("/welcome?code=").inner_text()
        assert 'value="colleague"' in server.client().get(link).text

        page.get_by_role("tab", name="API tokens").click()
        press(page, "Make the token")
        secret = page.get_by_test_id("stCode").filter(has_not_text="welcome").inner_text().strip()
        agent = server.client(headers={"Authorization": f"Bearer {secret}"})
        assert agent.get("/api/v1/password").status_code == 200
        choose(page, "Token", call(list_tokens)[-1].id)
        press(page, "Revoke it")
        wait_until(lambda: agent.get("/api/v1/password").status_code == 401)


def test_model_page_assesses_retrains_and_rolls_back(server, browser):
    with server.page(browser, "/model") as page:
        press(page, "Measure now")
        expect(page.get_by_text("It goes on if you leave")).to_be_visible()
        page.reload()
        measured = page.get_by_text("Strangers accepted (simulated)")
        expect(measured).to_be_visible(timeout=TRAINING_MS)
        expect(page.get_by_text("these figures are no measure of accuracy")).to_be_visible()
        report = download_file(page, "Download the report").read_text("utf-8")
        assert "These are not accuracy figures" in report and ENROLLED[0].name in report

        page.get_by_text("Keep the present model").click()
        press(page, "Retrain now")
        expect(page.get_by_text("Model 2 is trained.")).to_be_visible(timeout=TRAINING_MS)
        press(page, "Roll back to it")
        expect(page.get_by_text("Model 1, trained")).to_be_visible()
