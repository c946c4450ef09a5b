import pytest
from playwright.sync_api import expect

from tests.support.typists import ENROLLED

USER, SUSPENDED_USER = ENROLLED[2:4]


@pytest.fixture(scope="module", autouse=True)
def suspend_user(server):
    server.deployment.run("user", "suspend", SUSPENDED_USER.name)


@pytest.mark.parametrize(("path", "label"), [("try-login", "Claimed user"), ("map", "Person")])
def test_user_link_matches_any_letter_case(server, browser, path, label):
    with server.page(browser, f"/{path}?user={USER.name.upper()}") as page:
        expect(page.get_by_role("combobox", name=label)).to_have_value(USER.name)


@pytest.mark.parametrize(
    ("path", "name", "message"),
    [
        ("try-login", SUSPENDED_USER.name, "is not protected at present"),
        ("try-login", "nobody", "No user is named nobody"),
        ("map", SUSPENDED_USER.name, "is not on the map"),
    ],
)
def test_user_link_that_fails_warns_and_selects_nobody(server, browser, path, name, message):
    with server.page(browser, f"/{path}?user={name}") as page:
        expect(page.get_by_text(message)).to_be_visible()
        expect(page.get_by_role("combobox").first).to_have_value("")
