import pytest
from playwright.sync_api import expect

from keyatlas.features.enrolment.service.roster import read_person
from tests.support.enrolment import parse_link_secret
from tests.support.typing_replay import generate_steady_keys
from tests.support.typists import ENROLLED, build_login_body


def withdraw_with_open_case(server, typist):
    login = build_login_body(typist) | {"keys": generate_steady_keys(11, 150, 80)}
    assert server.api("agent").post("/api/v1/attempts", json=login).json()["verdict"] == "flagged"
    link = server.api().post(f"/api/v1/people/{typist.name}/link").json()["link"]
    holder = server.client(headers={"Authorization": f"Bearer {parse_link_secret(link)}"})
    holder.post("/api/v1/enrolment/consent", json={"given": False}).raise_for_status()


def list_withdrawals(server):
    return server.api().get("/api/v1/withdrawals").json()


def test_privacy_page_approves_withdrawal_and_releases_cases(server, browser):
    name = ENROLLED[0].name
    withdraw_with_open_case(server, ENROLLED[0])
    with server.page(browser, "/privacy") as page:
        alert = page.get_by_test_id("stSidebar").get_by_text("Withdrawal to approve")
        expect(alert).to_contain_text(name)
        page.get_by_role("button", name="Approve the withdrawal").click()
        page.get_by_role("button", name="Approve and erase").click()
        expect(alert).to_be_hidden()
        assert server.deployment.call(read_person, name).stage == "exempt"

        page.reload()
        page.get_by_role("button", name="Release the cases").click()
        page.get_by_role("button", name="Release and erase").click()
        expect(page.get_by_text(f"The retained cases of {name} are erased.")).to_be_visible()
    assert list_withdrawals(server) == []


@pytest.mark.slow
def test_api_approves_withdrawal_and_command_releases_cases(server):
    name = ENROLLED[1].name
    withdraw_with_open_case(server, ENROLLED[1])
    server.api().post(f"/api/v1/withdrawals/{name}/approval").raise_for_status()
    [withdrawal] = list_withdrawals(server)
    assert (withdrawal["approved"], len(withdrawal["retained_cases"])) == (True, 1)
    assert f"{name}  approved" in server.deployment.run("withdrawal", "list").stdout

    server.deployment.run("withdrawal", "release", name, "--yes")
    assert list_withdrawals(server) == []
