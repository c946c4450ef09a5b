"""The Evidence page's filters and export, used in a browser."""

import pytest
from playwright.sync_api import expect

from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.review.service.reviews import review_sessions
from tests.support.deployment import TIMEOUT_S
from tests.support.records import send_traffic
from tests.support.typists import ENROLLED


@pytest.fixture(scope="module")
def server(copy_trained_deployment):
    deployment = copy_trained_deployment()
    with open_application(deployment.data_directory) as context:
        review_sessions(context, CLI_ACTOR, [send_traffic(context)[-1].seq], "impostor")
    with deployment.serve() as running:
        yield running


@pytest.fixture
def page(server, browser):
    with server.page(browser, "/evidence", "auditor") as opened:
        yield opened


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def prepare_export(page):
    """Return the verification command of a new export."""
    open_tab(page, "Export")
    command = page.get_by_text("--head")
    previous_commands = command.all_inner_texts()
    page.get_by_role("button", name="Prepare the export").click()
    for previous in previous_commands:
        command = command.filter(has_not_text=previous)
    expect(command).to_be_visible(timeout=TIMEOUT_S * 1000)
    return command.inner_text()


def download_report(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="HTML report").click()
    return download.value.suggested_filename


def test_evidence_page_lists_reviewers(page):
    page.get_by_role("combobox", name="Reviewer").click()
    page.get_by_role("option", name="command-line").click()

    expect(page.get_by_role("table", name="Cases")).to_contain_text("command-line")
    expect(page.get_by_role("table", name="Cases")).not_to_contain_text("Not reviewed")


def test_evidence_page_keeps_the_export_across_tabs(page):
    command = prepare_export(page)
    open_tab(page, "Sample of accepted logins")
    expect(page.get_by_role("table", name="Sample")).to_be_visible()
    open_tab(page, "Export")

    expect(page.get_by_text("--head")).to_have_text(command)
    assert download_report(page) in command


def test_evidence_page_names_each_export_differently(page):
    prepare_export(page)
    first_name = download_report(page)
    prepare_export(page)

    assert download_report(page) != first_name


def test_evidence_page_withdraws_the_files_after_an_erasure(server, page):
    command = prepare_export(page)
    server.deployment.call(erase_user, ENROLLED[4].name)
    page.get_by_label("User", exact=True).fill(ENROLLED[0].name)
    page.keyboard.press("Enter")

    expect(page.get_by_text("the files are withdrawn")).to_be_visible()
    expect(page.get_by_role("button", name="HTML report")).to_have_count(0)
    expect(page.get_by_text("--head")).to_have_text(command)
