"""The application that `keyatlas try` serves. It opens no data directory."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from keyatlas.core.listen_config import LOOPBACK
from keyatlas.core.validation import format_validation_errors
from keyatlas.features.trial import routes
from keyatlas.server import static_files
from keyatlas.server.api import MAX_BODY_BYTES, NO_TELEMETRY


def create_trial_app() -> FastAPI:
    """Return the application, which answers only to loopback host names."""
    app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)  # type: ignore[arg-type]
    app.include_router(routes.router)
    app.include_router(static_files.router)
    app.mount("/assets", static_files.create_static_files())
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    app.add_exception_handler(RequestValidationError, _create_error_response)
    return app


async def _create_error_response(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    return JSONResponse({"detail": format_validation_errors(error.errors())}, 422)
