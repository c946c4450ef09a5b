import csv
import re

from playwright.sync_api import expect

from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from keyatlas.features.enrolment.service.roster import read_person
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, write_attempts

MARKDOWN_ALIAS = "![x](/assets/icon.svg) **b**"


def click(page, name, role="button"):
    page.get_by_role(role, name=name).click()


def expand_section(page, title):
    """Open an expander and wait for its animation, which would move a popover off screen."""
    summary = page.locator("summary", has_text=title)
    summary.click()
    # Streamlit sets an inline height for the duration of the animation.
    expect(summary.locator("..")).to_have_js_property("open", True)
    expect(summary.locator("..")).to_have_js_property("style.height", "")


def test_user_detail_applies_administrator_actions(server, browser):
    name = ENROLLED[0].name
    with server.page(browser, f"/people?user={name}") as page:
        expect(page.get_by_text("200 of 400 repetitions")).to_be_visible()
        expand_section(page, "Aliases")
        page.get_by_label("Another name").fill(MARKDOWN_ALIAS)
        click(page, "Add the alias")
        expect(page.get_by_text(f"now stands for {name}")).to_contain_text(MARKDOWN_ALIAS)
        expand_section(page, "Learning from logins")
        click(page, "Freeze the profile")
        expect(page.get_by_role("button", name="Unfreeze the profile")).to_be_visible()
        expand_section(page, "Suspend, reset or exempt")
        click(page, "Reset the enrolment")
        click(page, "Empty the profile")
        expect(page.get_by_text("/enrol#")).to_be_visible()
    person = server.deployment.call(read_person, MARKDOWN_ALIAS)
    assert (person.name, person.done, person.frozen) == (name, 0, True)


def test_invite_tab_issues_links_from_file(server, browser, tmp_path):
    list_path = tmp_path / "staff.csv"
    list_path.write_text("User;Alias\n" + "".join(f"staff-{n};CORP\\s{n}\n" for n in range(7)))

    with server.page(browser, "/people") as page:
        click(page, "Invite", "tab")
        page.locator("input[type=file]").set_input_files(list_path)
        expect(page.get_by_text("Names in the list: 7")).to_be_visible()
        expect(page.get_by_text("Names are read from the column User.")).to_be_visible()
        click(page, "Make invitation links")
        with page.expect_download() as download:
            click(page, "Download as CSV")
        links = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert [row["user"] for row in links] == [f"staff-{n}" for n in range(7)]
        assert all(row["link"].startswith(f"{server.url}/enrol#") for row in links)
        click(page, "I have passed them on")
        expect(page.get_by_text("/enrol#")).to_have_count(0)


def test_import_tab_previews_then_imports(server, browser, tmp_path):
    timings = write_attempts(tmp_path / "timings.csv", IMPOSTORS[:1], count=25, names=["José"])
    lines = timings.read_text().splitlines()
    lines[3] = lines[3].rpartition(",")[0] + ",-5"
    timings.write_text("\n".join(lines), encoding="cp1252")

    with server.page(browser, "/people") as page:
        click(page, "Import a file", "tab")
        expect(page.get_by_text("Files of timings")).to_be_visible()
        page.locator("input[type=file][multiple]").set_input_files(timings)
        expect(page.get_by_text("this is not UTF-8 text")).to_be_visible()
        page.get_by_role("textbox", name="Encoding").fill("cp1252")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Found 24 usable attempts")).to_be_visible()
        expect(page.get_by_text("will be left out: 1")).to_be_visible()
        click(page, "Import them")
        expect(page.get_by_text("Added 24 attempts")).to_be_visible()
        assert server.deployment.call(read_person, "José").done == 24
        assert not list(server.deployment.data_directory.scratch.rglob("*.csv"))


def test_connection_check_tab_shows_cause(server, browser):
    server.deployment.call(invite_users, [Invitee("pending", ("CORP\\pending",))])
    server.api("agent").post(
        "/api/v1/attempts", json=build_login_body(IMPOSTORS[1], user="CORP\\pending")
    )
    with server.page(browser, "/people") as page:
        click(page, "Connection check", "tab")
        expect(page.get_by_text("has not agreed to be monitored yet")).to_be_visible()


def test_people_page_hides_controls_from_auditor(server, browser):
    with server.page(browser, f"/people?user={ENROLLED[1].name}", role="auditor") as page:
        expect(page.get_by_text("200 of 400 repetitions")).to_be_visible()
        expect(page.locator("summary")).to_have_text([re.compile("Who enrolled")])
        expect(page.get_by_role("tab")).to_have_text(["Everyone", "Connection check"])


def test_user_detail_links_from_attempt_and_to_other_pages(server, browser):
    typist = ENROLLED[2]
    server.api("agent").post("/api/v1/attempts", json=build_login_body(typist, 1))
    with server.page(browser, f"/search?user={typist.name}") as page:
        attempt_link = page.get_by_role("table").get_by_role("link").first
        page.goto(server.url + attempt_link.get_attribute("href"))
        click(page, "Their profile", "link")
        main = page.get_by_test_id("stMain")
        for label, path in (("Explore", "explore"), ("Export or erase", "privacy")):
            link = main.get_by_role("link", name=label)
            expect(link).to_have_attribute("href", f"/{path}?user={typist.name}")
        page.goto(server.url + link.get_attribute("href"))
        expect(page.get_by_role("combobox", name="Person")).to_have_value(typist.name)
        expect(page.get_by_role("button", name="Erase this person")).to_be_visible()
