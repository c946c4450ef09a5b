"""The Settings page saves all that was entered, or nothing."""

import pytest
from playwright.sync_api import expect

from keyatlas.features.auth.service.tokens import list_tokens
from keyatlas.features.configuration.service.settings import read_configuration

CONTACT = "Whom people can ask about their data"


@pytest.mark.parametrize(
    ("label", "text"),
    [
        ("Hours for which a dashboard sign-in lasts", "9999"),
        ("The address that colleagues reach the server at", "http://bad url"),
    ],
)
def test_save_rejects_invalid_field_by_its_label(server, browser, label, text):
    before = server.deployment.call(read_configuration)
    with server.page(browser, "/settings") as page:
        page.get_by_label(CONTACT).fill("The privacy office")
        page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_test_id("stAlertContentError")).to_contain_text(f"{label}:")
        expect(page.get_by_label(CONTACT)).to_have_value("The privacy office")
    assert server.deployment.call(read_configuration) == before


def test_token_form_rejects_lifetime_out_of_range(server, browser):
    with server.page(browser, "/settings") as page:
        page.get_by_role("tab", name="API tokens").click()
        page.get_by_label("Days it lasts").fill("99999")
        page.get_by_role("button", name="Make the token").click()
        expect(page.get_by_text("A token can last from 1 to")).to_be_visible()
    assert server.deployment.call(list_tokens) == []
