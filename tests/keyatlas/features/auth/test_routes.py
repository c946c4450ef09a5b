from playwright.sync_api import expect

from keyatlas.core.permissions import Role
from keyatlas.features.auth.service.accounts import create_account


def test_wrong_password_keeps_name_as_text(server):
    response = server.client().post("/sign-in", data={"name": 'a"<b>', "password": "wrong"})
    assert response.status_code == 401
    assert 'value="a&#34;&lt;b&gt;"' in response.text


def test_one_time_link_leads_to_requested_page(server, browser):
    link = server.deployment.call(create_account, "late", Role.ANALYST)
    with server.page(browser, "/search?user=a%20b", role=None) as page:
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        page.goto(link)
        for field in page.locator("input[type=password]").all():
            field.fill("several unrelated words")
        with page.expect_response("**/welcome") as response:
            page.get_by_role("button").click()
        assert response.value.headers["location"] == "/search?user=a%20b"


def test_back_after_sign_out_shows_sign_in_form(server, browser):
    with server.page(browser, "/privacy", name="leaver") as page:
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        page.go_back()
        page.wait_for_url("**/sign-in?next=%2Fprivacy")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
