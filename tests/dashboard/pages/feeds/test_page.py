"""The Feeds page, in a browser."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from keyatlas.features.feeds.service.feeds import add_feed, list_feeds, remove_feed
from keyatlas.features.feeds.sinks.base import SinkKind
from tests.keyatlas.features.feeds.receiver import Receiver


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver.listen()


@pytest.fixture
def page(server, browser):
    """The page without feeds. Those that a test adds are removed afterwards."""
    with server.page(browser, "/feeds") as page:
        expect(page.get_by_text("Nothing is sent anywhere")).to_be_visible()
        yield page
    for feed in server.deployment.call(list_feeds):
        server.deployment.call(remove_feed, feed.id)


def test_add_form_shows_working_secret_once(page, receiver):
    page.get_by_label("Address of the receiver").fill(receiver.url)
    page.get_by_label("Label", exact=True).fill("**Production**")
    page.get_by_text("Logins: the verdict").click()
    page.get_by_role("button", name="Add the destination").click()
    secret = page.get_by_text("whsec_").inner_text().strip()
    page.get_by_role("button", name="I have copied it").click()
    expect(page.get_by_text("whsec_")).to_have_count(0)
    expect(page.get_by_text("**Production**", exact=True)).to_be_visible()

    page.get_by_role("button", name="Send a test").click()

    expect(page.get_by_text("was delivered")).to_be_visible()
    assert receiver.verify_requests(secret)


def test_failed_test_event_replaces_success_message(server, page, receiver):
    server.deployment.call(add_feed, SinkKind.WEBHOOK, receiver.url)
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("was delivered")).to_be_visible()

    receiver.status = 500
    page.get_by_role("button", name="Send a test").click()

    expect(page.get_by_text("Failing")).to_be_visible()
    expect(page.get_by_text("answered 500 Internal Server Error")).to_be_visible()
    expect(page.get_by_text("was delivered")).to_have_count(0)


def test_remove_button_requires_confirmation(server, page, receiver):
    server.deployment.call(add_feed, SinkKind.WEBHOOK, receiver.url, label="**Production**")
    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Remove this feed").click()
    expect(page.get_by_text("Remove **Production**?")).to_be_visible()
    assert len(server.deployment.call(list_feeds)) == 1

    page.get_by_role("button", name="Yes, remove").click()

    expect(page.get_by_text("Nothing is sent anywhere")).to_be_visible()


def test_feed_list_shows_path_as_plain_text(server, page, tmp_path):
    path = tmp_path / "**a** <b>b ![c](d).jsonl"
    server.deployment.call(add_feed, SinkKind.FILE, str(path))
    expect(page.get_by_text(path.name)).to_be_visible()
