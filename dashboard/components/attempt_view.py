"""One login attempt's verdict and its explanation."""

from dashboard.components.browser_view import show_browser_view
from dashboard.session import run_operation, show_errors
from keyatlas.features.visualisation.service.explanation import explain_login
from keyatlas.features.visualisation.service.login_map import locate_login


def show_attempt(seq: int, *, with_map: bool = True) -> None:
    """Draw attempt `seq`. `with_map` adds a map that frames it and the claimed cluster."""
    with show_errors():
        data = {
            "explanation": run_operation(explain_login, seq),
            "links": True,
            "map": {"point": run_operation(locate_login, seq)} if with_map else None,
        }
        show_browser_view("attempt", data, key="attempt")
