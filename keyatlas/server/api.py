"""The FastAPI application: every feature's routes, with one format for all errors."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from keyatlas.core.errors import KeyatlasError, UnavailableError
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.validation import format_validation_errors
from keyatlas.features.auth import routes as auth_routes
from keyatlas.features.challenge.routes import challenges, forward_auth
from keyatlas.features.directory import routes as directory_routes
from keyatlas.features.enrolment.routes import enrolment, page, users
from keyatlas.features.feeds import routes as feeds_routes
from keyatlas.features.policy import routes as policy_routes
from keyatlas.features.privacy.routes import consent, withdrawals
from keyatlas.features.review import routes as review_routes
from keyatlas.features.verification.routes import attempts, recorders
from keyatlas.features.visualisation.routes import explore, live, own_map, wall
from keyatlas.server import static_files
from keyatlas.server.overload import RETRY_AFTER_HEADERS, OverloadGuard
from store.errors import StoreError

MAX_BODY_BYTES = 64 * 1024
PUBLIC_API_PATHS = ("/api/v1/health",)
# Mounted under /api/v1, where the gateway requires a credential.
API_ROUTERS = (
    attempts.router,
    recorders.router,
    enrolment.router,
    own_map.router,
    consent.router,
    users.router,
    withdrawals.router,
    live.router,
    review_routes.router,
    explore.router,
    feeds_routes.router,
    directory_routes.router,
    policy_routes.router,
    challenges.router,
)
# Public: HTML pages and scripts outside the dashboard.
PAGE_ROUTERS = (
    auth_routes.router,
    page.router,
    wall.router,
    challenges.page_router,
    forward_auth.router,
    static_files.router,
)
# The gateway sends these paths here, and all others to Streamlit.
API_APP_PREFIXES = (
    "/api/",
    "/assets/",
    *(
        route.path.partition("{")[0]
        for router in PAGE_ROUTERS
        for route in router.routes
        if isinstance(route, APIRoute)
    ),
)
DATABASE_FAILURE_MESSAGE = (
    "The database cannot be written: the disk may be full. The server's log says why."
)
# OpenTelemetry settings that were meant for another program must not export logins.
NO_TELEMETRY = dict.fromkeys(
    ("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False
)

logger = logging.getLogger(__name__)


def create_app() -> FastAPI:
    """Return the application for the paths in `API_APP_PREFIXES`."""
    app = FastAPIOffline(
        title="keyatlas",
        summary="Notices when the right password is typed by the wrong person.",
        version=version("keyatlas"),
        docs_url="/api/docs",
        redoc_url=None,
        openapi_url="/api/openapi.json",
        static_url="/api/docs-assets",
        swagger_ui_oauth2_redirect_url="/api/docs-redirect",
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
    )
    error_descriptions = {
        401: "No valid token",
        403: "The token's role may not do this",
        413: f"The body is over {MAX_BODY_BYTES} bytes",
        429: "The token is over its rate limit",
        503: "Overloaded, or the disk failed. Nothing was stored; send it again",
    }
    for router in API_ROUTERS:
        app.include_router(
            router,
            prefix="/api/v1",
            responses={
                status: {"description": text} for status, text in error_descriptions.items()
            },
        )
    app.add_api_route(
        PUBLIC_API_PATHS[0],
        get_health,
        name="health",
        tags=["health"],
        responses={503: {"description": "The database cannot be written"}},
    )
    for router in PAGE_ROUTERS:
        app.include_router(router, include_in_schema=False)
    app.mount("/assets", static_files.create_static_files())
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(OverloadGuard)
    for error_type in (KeyatlasError, StoreError, RequestValidationError):
        app.add_exception_handler(error_type, _create_error_response)
    return app


async def get_health() -> dict[str, str]:
    """200 once attempts can be scored or stored. Needs no token."""
    if get_server_context().context.database.is_failing:
        raise UnavailableError(DATABASE_FAILURE_MESSAGE)
    return {"status": "ok"}


async def _create_error_response(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": format_validation_errors(error.errors())}, 422)
    if isinstance(error, KeyatlasError):
        headers = RETRY_AFTER_HEADERS if error.http_status in (429, 503) else None
        return JSONResponse({"detail": str(error)}, error.http_status, headers)
    logger.error("%s", error)
    return JSONResponse({"detail": DATABASE_FAILURE_MESSAGE}, 503, RETRY_AFTER_HEADERS)
