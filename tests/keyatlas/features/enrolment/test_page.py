from datetime import timedelta
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users, reissue_link
from keyatlas.features.enrolment.service.roster import read_person
from tests.support.typing_replay import ChromiumKeyboard
from tests.support.typists import ENROLLED, IMPOSTORS

ENTRY = ".tie5Roanl\n"


@pytest.fixture(scope="module", autouse=True)
def short_enrolment(server):
    server.deployment.call(change_settings, {"repetitions": 24, "sitting_size": 12})


def create_link(server, name):
    [invitation] = server.deployment.call(invite_users, [Invitee(name)])
    return invitation.path


def type_entries(page, first, count):
    """Type `count` entries without waiting for the responses."""
    keyboard = ChromiumKeyboard(page)
    for keys_ms in IMPOSTORS[0].generate_attempts(first, count):
        keyboard.type(ENTRY, keys_ms)


def press_button_by_keyboard(page, name):
    button = page.get_by_role("button", name=name)
    for _ in range(15):
        page.keyboard.press("Tab")
        if button.evaluate("button => button === document.activeElement"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"Tab never reaches {name!r}")


def get_heading(page, name):
    return page.get_by_role("heading", name=name)


def test_enrolment_page_completes_by_keyboard_alone(server, browser):
    name = "<b>new</b>comer"
    with server.page(browser, create_link(server, name), role=None) as page:
        map_responses, field = [], page.get_by_label("Type the fixed password")
        page.on(
            "response", lambda response: "/map?" in response.url and map_responses.append(response)
        )
        expect(get_heading(page, f"Protect the account {name}")).to_be_focused()
        expect(page.get_by_text("Who sees it").first).to_be_visible()
        press_button_by_keyboard(page, "I agree")

        expect(field).to_be_focused()
        expect(field).to_have_accessible_description(
            "full stop, t, i, e, 5, capital R, o, a, n, l, then Enter"
        )
        ChromiumKeyboard(page).type(".tx\n")
        expect(page.get_by_role("status").filter(has_text="slip")).to_be_visible()
        type_entries(page, 0, 3 + 12)
        expect(get_heading(page, "today's sitting done")).to_be_visible()
        expect(page.locator("#total-count")).to_have_text("12 of 24")
        expect(page.get_by_role("row", name="Logins are checked")).to_contain_text("Reached")
        expect(page.get_by_role("row", name="A model can be trained")).to_contain_text("8 to go")

        page.reload()
        expect(field).to_be_focused()
        type_entries(page, 15, 9)
        expect(page.get_by_text("Protected: logins")).to_be_visible()
        expect(page.get_by_text("Your repetitions so far: 21")).to_be_visible()
        shown = page.content() + map_responses[-1].text()
        assert '"other-' in shown
        assert not any(typist.name in shown for typist in ENROLLED)
        type_entries(page, 24, 3)
        expect(get_heading(page, "You are enrolled")).to_be_focused()

        with page.expect_download() as download:
            press_button_by_keyboard(page, "Download my data")
        assert "data.json" in ZipFile(download.value.path()).namelist()
        press_button_by_keyboard(page, "Withdraw my consent")
        press_button_by_keyboard(page, "Withdraw and erase")
        expect(get_heading(page, "Your typing is not recorded")).to_be_visible()
        person = server.deployment.call(read_person, name)
        assert person.stage == "withdrawal pending"
        expect(page.get_by_text("ask your administrator for a new link")).to_be_visible()


def test_outbox_survives_outage_reload_and_new_link(server, browser):
    with server.page(browser, create_link(server, "commuter"), role=None) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="I decline").click()
        page.get_by_role("button", name="choose again").click()
        page.get_by_role("button", name="I agree").click()
        page.get_by_role("button", name="Skip the warm-up").click()

        def drop_response(route):
            route.fetch()
            route.abort()

        page.route("**/enrolment/attempts", drop_response)
        type_entries(page, 0, 4)
        expect(page.get_by_role("alert")).to_contain_text("your entries are kept")
        new_link = server.deployment.call(reissue_link, "commuter").path
        page.unroute_all(behavior="wait")
        page.reload()
        expect(get_heading(page, "This link does not work")).to_be_visible()

        page.goto(new_link)
        expect(page.locator("#total-count")).to_have_text("4 of 24")
        assert page.evaluate("sessionStorage.length") == 0


def start_typing(page):
    page.get_by_role("button", name="I agree").click()
    page.get_by_role("button", name="Skip the warm-up").click()


def test_failed_withdrawal_keeps_queued_entries(server, browser):
    with server.page(browser, create_link(server, "offline"), role=None) as page:
        start_typing(page)
        page.route("**/api/v1/enrolment/**", lambda route: route.abort())
        ChromiumKeyboard(page).type(".tx\n")
        type_entries(page, 0, 5)
        expect(page.get_by_text("Entries waiting to be sent: 5.")).to_be_visible()
        page.get_by_role("button", name="Withdraw my consent").click()
        page.get_by_role("button", name="Withdraw and erase").click()
        expect(page.get_by_text("Your choice was not saved")).to_be_visible()

        page.unroute_all(behavior="wait")
        expect(page.locator("#total-count")).to_have_text("5 of 24")


def test_sitting_count_ignores_slow_browser_clock(server, browser):
    with server.page(browser, create_link(server, "slow-clock"), role=None) as page:
        slow_ms = timedelta(hours=1) / timedelta(milliseconds=1)
        page.add_init_script(f"""{{
            const readClock = Date.now;
            Date = class extends Date {{
                constructor(...values) {{ super(...(values.length ? values : [Date.now()])); }}
                static now() {{ return readClock() - {slow_ms}; }}
            }};
        }}""")
        page.reload()
        start_typing(page)
        type_entries(page, 0, 2)
        expect(page.locator("#sitting-count")).to_have_text("2 of 12")


def test_changed_notice_is_shown_before_consent(server, browser):
    with server.page(browser, create_link(server, "reader"), role=None) as page:
        expect(page.get_by_text("kept for 180 days").first).to_be_visible()
        server.deployment.call(change_settings, {"retention_days": 900})
        page.get_by_role("button", name="I agree").click()
        expect(page.get_by_role("alert")).to_contain_text("The notice has changed")
        expect(page.get_by_text("kept for 900 days").first).to_be_visible()
        assert server.deployment.call(read_person, "reader").consent == "pending"
        page.get_by_role("button", name="I agree").click()
        expect(get_heading(page, "Warm up")).to_be_visible()


def test_rate_limit_shows_server_message(server, browser):
    with server.page(browser, create_link(server, "limited"), role=None) as page:
        start_typing(page)
        response_options = {"status": 429, "json": {"detail": "Too many requests."}}
        page.route("**/enrolment/attempts", lambda route: route.fulfill(**response_options))
        type_entries(page, 0, 1)
        expect(page.get_by_role("alert")).to_contain_text("Too many requests. Type on")
