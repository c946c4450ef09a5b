"""HTML pages from Jinja templates, with every value escaped."""

from collections.abc import Callable
from pathlib import Path

from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

STATIC_DIRECTORY = Path(__file__).parent.parent / "static"


def create_page_renderer(package: str) -> Callable[..., HTMLResponse]:
    """Return `render_page(template, status=200, **values)` for the `templates/` of `package`.

    Those templates can extend core's `base.html`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("keyatlas.core")]),
        autoescape=True,
        undefined=StrictUndefined,
    )

    def render_page(template: str, status: int = 200, **values: object) -> HTMLResponse:
        return HTMLResponse(environment.get_template(template).render(values), status)

    return render_page
