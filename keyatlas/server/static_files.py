"""Static files: those of core and the features at `/assets/`, and two scripts of other packages."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles

from keyatlas import features

router = APIRouter()


def create_static_files() -> StaticFiles:
    """Return an app that serves the `static/` of core and of every feature as one directory."""
    directories = sorted(Path(features.__file__).parent.glob("*/static"))
    feature_packages = [f"{features.__name__}.{each.parent.name}" for each in directories]
    return StaticFiles(packages=[(name, "static") for name in ("keyatlas.core", *feature_packages)])


@router.get("/recorder.js")
async def get_recorder_script() -> FileResponse:
    """Return the browser recorder."""
    return _create_script_response("capture", "browser/recorder.js", max_age_s=300)


@router.get("/assets/plotly.min.js")
async def get_plotly_script() -> FileResponse:
    """Return the Plotly bundle of the installed Python package."""
    return _create_script_response("plotly", "package_data/plotly.min.js", max_age_s=86400)


def _create_script_response(package: str, path: str, max_age_s: int) -> FileResponse:
    return FileResponse(
        str(files(package) / path),
        media_type="text/javascript",
        headers={"Cache-Control": f"max-age={max_age_s}"},
    )
