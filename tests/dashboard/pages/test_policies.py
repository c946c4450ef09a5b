"""The Policies page previews a policy before it is enforced."""

from playwright.sync_api import expect

from keyatlas.features.policy.service import list_policies
from tests.support.typists import ENROLLED, build_login_body


def test_page_previews_then_enforces_policy(server, browser):
    body = build_login_body(ENROLLED[0], problem="pasted", application="wiki")
    server.api("agent").post("/api/v1/attempts", json=body).raise_for_status()

    with server.page(browser, "/policies") as page:
        expect(page.get_by_test_id("stMetric").filter(has_text="Step up")).to_contain_text("100.0%")
        page.get_by_text("Enforce the rules").click()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("is saved, in enforce mode")).to_be_visible()

    [policy] = server.deployment.call(list_policies)
    assert (policy.application, policy.mode) == ("wiki", "enforce")
