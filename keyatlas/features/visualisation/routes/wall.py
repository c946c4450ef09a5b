"""The wall page. Its token is in the URL fragment, which browsers send to no server or proxy."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from keyatlas.core.http.rendering import create_page_renderer

WALL_PATH = "/wall"
router = APIRouter()
render_page = create_page_renderer("keyatlas.features.visualisation")


@router.get(WALL_PATH)
def get_wall_page() -> HTMLResponse:
    return render_page("wall.html")
