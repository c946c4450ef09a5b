"""Choosing which mentions an erasure redacts, in a browser."""

from playwright.sync_api import expect

from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.privacy.service.erasure import set_legal_hold
from keyatlas.features.verification.service.logins import read_login
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body


def test_privacy_page_redacts_only_selected_mention(trained_deployment, browser):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "ann", IMPOSTORS[0])
        send_login_body(context, build_login_body(ENROLLED[0], device="ann.held-laptop"))
        login = send_login_body(
            context, build_login_body(ENROLLED[1], device="ann.lee-pc", application="ann's app")
        )
        set_legal_hold(context, CLI_ACTOR, ENROLLED[0].name)

    with trained_deployment.serve() as server, server.page(browser, "/privacy?user=ann") as page:
        page.get_by_label("Type their name").fill("ann")
        page.get_by_role("combobox", name="Mentions to redact").click()
        expect(page.get_by_role("option", name="ann.lee-pc")).to_be_visible()
        expect(page.get_by_role("option", name="ann.held-laptop")).to_have_count(0)
        page.get_by_role("option", name="ann's app").click()
        page.keyboard.press("Escape")
        late_login = build_login_body(ENROLLED[2], device="ann.late-pc")
        server.api("agent").post("/api/v1/attempts", json=late_login).raise_for_status()
        page.get_by_role("button", name="Erase this person").click()
        expect(page.get_by_text("1 redacted, 3 kept")).to_be_visible()

    stored = trained_deployment.call(read_login, login.seq)
    assert stored.device == "ann.lee-pc"
    assert stored.application.startswith("(erased")
