"""The enrolment page. It contains no user data: its script fetches that with the link's secret."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from keyatlas.core.http.rendering import create_page_renderer
from keyatlas.core.http.server_context import get_server_context

router = APIRouter()
render_page = create_page_renderer("keyatlas.features.enrolment")


@router.get("/enrol")
async def get_enrolment_page() -> HTMLResponse:
    """Return the HTML of the enrolment page."""
    return render_page("enrol.html", is_demo=get_server_context().is_demo)
