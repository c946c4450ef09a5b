"""The list of pages, the roles that see each, and the frame around them."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import streamlit as st

from dashboard.actions import install_double_click_filter, show_action_results
from dashboard.components.link_alerts import show_link_alerts
from dashboard.session import get_actor, run_operation, show_errors
from dashboard.text import escape_markdown
from keyatlas.core.http.rendering import STATIC_DIRECTORY
from keyatlas.core.permissions import ADMINS, ANALYSTS, STAFF, Role
from keyatlas.features.auth.service.accounts import get_own_name
from keyatlas.features.visualisation.service.live import read_scoreboard
from keyatlas.server.hosting import configure_streamlit

APP_OPTIONS = configure_streamlit()


@dataclass(frozen=True)
class Page:
    """A navigation entry. `dashboard/pages/<module>/page.py` defines its `show_page`."""

    module: str
    title: str
    icon: str
    roles: frozenset[Role]

    @property
    def url_path(self) -> str:
        """The page's path, without the leading slash."""
        return self.module.replace("_", "-")

    def to_streamlit_page(self) -> st.Page:
        """Return an `st.Page` that imports the page's module when it is first opened."""
        return st.Page(
            lambda: import_module(f"dashboard.pages.{self.module}.page").show_page(),
            title=self.title,
            icon=f":material/{self.icon}:",
            url_path=self.url_path,
        )


SECTIONS = {
    "Watch": (
        Page("live", "Live", "radar", STAFF),
        Page("review", "Review", "flag", STAFF),
    ),
    "Investigate": (
        Page("search", "Search", "search", STAFF),
        Page("map", "Map", "map", STAFF),
        Page("explore", "Explore", "scatter_plot", STAFF),
    ),
    "Prove": (
        Page("evidence", "Evidence", "description", STAFF),
        Page("audit", "Audit", "verified_user", STAFF),
        Page("privacy", "Privacy", "shield_person", STAFF),
    ),
    "Manage": (
        Page("people", "People", "group", STAFF),
        Page("try_login", "Try a login", "keyboard", ANALYSTS),
        Page("model", "Model", "monitoring", STAFF),
        Page("policies", "Policies", "policy", STAFF),
        Page("feeds", "Feeds", "webhook", ADMINS),
        Page("settings", "Settings", "settings", ADMINS),
    ),
}
PAGES = tuple(page for pages in SECTIONS.values() for page in pages)


def get_page(module: str) -> st.Page:
    """Return the `st.Page` of `module`, for links."""
    return next(page for page in PAGES if page.module == module).to_streamlit_page()


def show_dashboard() -> None:
    """Draw the sidebar and the current page."""
    st.set_page_config(
        page_title="keyatlas",
        page_icon=STATIC_DIRECTORY / "icon.svg",
        layout="wide",
        initial_sidebar_state=230,
    )
    st.html(Path(__file__).with_name("layout.css"))
    st.logo(STATIC_DIRECTORY / "logo.svg", icon_image=STATIC_DIRECTORY / "icon.svg")
    role = get_actor().role
    visible_pages = {
        section: [page.to_streamlit_page() for page in pages if role in page.roles]
        for section, pages in SECTIONS.items()
    }
    current_page = st.navigation(visible_pages, expanded=True)
    with st.sidebar:
        show_link_alerts()
        if demo := run_operation(read_scoreboard):
            st.badge("Simulated typists" if demo.simulated else "Demo")
        st.caption(f"Signed in as {escape_markdown(run_operation(get_own_name))} ({role})")
        st.html(Path(__file__).with_name("sign_out.html"))
    install_double_click_filter()
    show_action_results(current_page.url_path)
    with show_errors():
        current_page.run()
