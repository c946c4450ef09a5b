"""The People table's tick and the Person box are one selection."""

from playwright.sync_api import expect

from tests.support.typists import ENROLLED

ROW_HEIGHT_PX = 35


def toggle_row(page, row_index):
    """Click a row's checkbox, which is drawn on a canvas."""
    position = {"x": 16, "y": ROW_HEIGHT_PX * (row_index + 1.5)}
    page.locator(".dvn-scroller").first.click(position=position, delay=50)


def test_person_box_and_ticked_row_name_the_same_user(server, browser):
    with server.page(browser, "/people") as page:
        person = page.get_by_role("combobox", name="Person")
        toggle_row(page, 0)
        expect(person).to_have_value(ENROLLED[0].name)
        person.click()
        person.fill(ENROLLED[2].name)
        page.get_by_role("option", name=ENROLLED[2].name).click()
        logins = page.get_by_role("link", name="Logins")
        expect(logins).to_have_attribute("href", f"/search?user={ENROLLED[2].name}")
        # This clears the selection only if the tick has followed the box.
        toggle_row(page, 2)
        expect(person).to_have_value("")
        expect(logins).to_have_count(0)


def test_person_box_follows_link_in_any_letter_case(server, browser):
    with server.page(browser, f"/people?user={ENROLLED[1].name.upper()}") as page:
        expect(page.get_by_role("combobox", name="Person")).to_have_value(ENROLLED[1].name)
