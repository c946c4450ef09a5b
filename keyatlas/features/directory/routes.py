"""The SCIM 2.0 endpoints. RFC 7644 documents them, so the OpenAPI document leaves them out."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
lazy from scim2_models import Error, SCIMException

from keyatlas.core.errors import ConflictError, InvalidInputError, KeyatlasError
from keyatlas.core.http.caller import Caller
from keyatlas.features.directory.service import scim

JsonBody = Annotated[dict[str, Any], Body()]


class ScimResponse(JSONResponse):
    media_type = "application/scim+json"


class ScimRoute(APIRoute):
    """A route whose failures are SCIM error responses."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_with_scim_errors(request: Request) -> Response:
            try:
                return await handle_request(request)
            except (KeyatlasError, SCIMException, ValidationError, RequestValidationError) as cause:
                error = _to_scim_error(cause)
                return ScimResponse(error.model_dump(), error.status or 400)

        return handle_with_scim_errors


router = APIRouter(
    prefix="/scim/v2",
    route_class=ScimRoute,
    default_response_class=ScimResponse,
    include_in_schema=False,
)


@router.get("/Users")
def list_users(request: Request, caller: Caller) -> Any:
    """Return the users that the query parameters select."""
    return caller.run(scim.search_users, dict(request.query_params))


@router.post("/.search")
@router.post("/Users/.search")
def search_users(body: JsonBody, caller: Caller) -> Any:
    """Return the users that a SearchRequest selects."""
    return caller.run(scim.search_users, body)


@router.post("/Users")
def create_user(body: JsonBody, caller: Caller) -> Response:
    """Create a user."""
    user = caller.run(scim.create_user, body)
    return ScimResponse(user, 201, {"Location": user["meta"]["location"]})


@router.get("/Users/{id}")
def read_user(id: str, request: Request, caller: Caller) -> Any:
    """Return one user."""
    return caller.run(scim.read_user, id, dict(request.query_params))


@router.put("/Users/{id}")
def replace_user(id: str, body: JsonBody, caller: Caller) -> Any:
    """Replace a user's attributes."""
    return caller.run(scim.update_user, id, body, is_patch=False)


@router.patch("/Users/{id}")
def patch_user(id: str, body: JsonBody, caller: Caller) -> Any:
    """Apply a PatchOp to a user."""
    return caller.run(scim.update_user, id, body, is_patch=True)


@router.delete("/Users/{id}", status_code=204)
def delete_user(id: str, caller: Caller) -> None:
    """Make a user a leaver."""
    caller.run(scim.delete_user, id)


@router.get("/{endpoint}")
@router.get("/{endpoint}/{id}")
def get_discovery_document(endpoint: str, caller: Caller, id: str | None = None) -> Any:
    """Return the service provider's configuration, schemas or resource types."""
    return caller.run(scim.get_discovery_document, endpoint, id)


def _to_scim_error(cause: Exception) -> Error:
    match cause:
        case ConflictError():
            return Error(status=409, scim_type="uniqueness", detail=str(cause))
        case InvalidInputError():
            return Error(status=400, scim_type="invalidValue", detail=str(cause))
        case KeyatlasError():
            return Error(status=cause.http_status, detail=str(cause))
        case ValidationError():
            return Error.from_validation_error(cause.errors()[0])
        case SCIMException():
            return cause.to_error()
    return Error(status=400, scim_type="invalidSyntax", detail="The body must be a JSON object.")
