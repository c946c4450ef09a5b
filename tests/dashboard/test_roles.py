"""Every page against every role that can sign in. A new page fails until it is listed."""

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from dashboard import session
from dashboard.navigation import PAGES
from keyatlas.application import open_application
from keyatlas.core.http.server_context import ServerContext, register_server_context
from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.auth.service.accounts import remove_account
from tests.support.records import send_traffic

STAFF_PAGES = "live review search map explore people model policies evidence audit privacy"
PAGES_BY_ROLE = {
    "auditor": set(STAFF_PAGES.split()),
    "analyst": {*STAFF_PAGES.split(), "try_login"},
    "admin": {*STAFF_PAGES.split(), "try_login", "feeds", "settings"},
}


@pytest.fixture(scope="module")
def registered_server(copy_trained_deployment):
    with (
        open_application(copy_trained_deployment().data_directory) as context,
        register_server_context(ServerContext(context, ListenConfig())),
    ):
        send_traffic(context)
        yield


def draw_page(module):
    from importlib import import_module

    from dashboard.session import show_errors

    with show_errors():
        import_module(f"dashboard.pages.{module}.page").show_page()


def run_page_as(actor, page, monkeypatch):
    monkeypatch.setattr(session, "get_signed_in_actor", lambda *_: actor)
    app = AppTest.from_function(draw_page, args=[page.module], default_timeout=120).run()
    assert not app.exception
    return app


@pytest.mark.parametrize("role", PAGES_BY_ROLE)
def test_navigation_lists_pages_of_role(role):
    assert {page.module for page in PAGES if role in page.roles} == PAGES_BY_ROLE[role]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.module)
@pytest.mark.slow
def test_page_draws_without_error_for_its_roles(registered_server, monkeypatch, page):
    for role in (role for role, modules in PAGES_BY_ROLE.items() if page.module in modules):
        app = run_page_as(Actor("someone", Role(role)), page, monkeypatch)
        assert [error.value for error in app.error] == [], role


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.module)
def test_page_shows_no_data_after_sign_out(registered_server, monkeypatch, page):
    app = run_page_as(None, page, monkeypatch)
    assert "sign-in has ended" in app.warning[-1].value
    assert not app.dataframe


@pytest.mark.parametrize("role", ["auditor", "analyst"])
def test_hidden_page_is_not_found_by_url(server, browser, role):
    hidden = [each for each in PAGES if each.module not in PAGES_BY_ROLE[role]]
    with server.page(browser, f"/{hidden[-1].url_path}", role) as page:
        expect(page.get_by_text("Page not found")).to_be_visible()
        links = page.get_by_test_id("stSidebarNavLink")
        expect(links).to_have_count(len(PAGES_BY_ROLE[role]))
        for each in hidden:
            expect(links.filter(has_text=each.title)).to_have_count(0)


def test_open_page_ends_when_account_is_removed(server, browser):
    with server.page(browser, "/audit", "auditor", "leaving") as page:
        page.reload()
        button = page.get_by_role("button", name="Verify the trail")
        expect(button).to_be_visible()
        server.deployment.call(remove_account, "leaving")
        button.click()
        expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
        page.reload()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
