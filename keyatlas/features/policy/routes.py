"""Routes that read, change and preview policies."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt

from keyatlas.core.http.caller import Caller
from keyatlas.features.policy import service
from keyatlas.features.policy.service import PolicyPreview
from keyatlas.features.verification.policy import Policy, PolicyMode

router = APIRouter(tags=["policies"])

RuleChanges = Annotated[
    dict[str, str] | None,
    Field(
        description="`VERDICT` or `VERDICT.REASON`, to `allow`, `step_up`, `deny` or `default`",
        examples=[{"flagged": "deny"}],
    ),
]


class PolicyChange(BaseModel):
    """An omitted field keeps its value. `rules` is merged, and `origins` is replaced."""

    model_config = ConfigDict(extra="forbid")

    mode: PolicyMode | None = None
    rules: RuleChanges = None
    origins: list[str] | None = None
    pass_minutes: StrictInt | None = None
    proxy_step_up: StrictBool | None = None


class PreviewRequest(BaseModel):
    """`rules` is merged into the application's policy for this preview only."""

    model_config = ConfigDict(extra="forbid")

    application: str
    rules: RuleChanges = None


@router.get("/policies")
def get_policies(caller: Caller) -> list[Policy]:
    """List the applications' policies."""
    return caller.run(service.list_policies)


@router.patch("/policies/{application:path}")
def patch_policy(application: str, change: PolicyChange, caller: Caller) -> Policy:
    """Create or change an application's policy."""
    return caller.run(service.set_policy, application, **change.model_dump())


@router.delete(
    "/policies/{application:path}",
    status_code=204,
    responses={404: {"description": "The application has no policy"}},
)
def delete_policy(application: str, caller: Caller) -> None:
    """Delete an application's policy."""
    caller.run(service.delete_policy, application)


@router.post("/policy-previews")
def post_policy_preview(request: PreviewRequest, caller: Caller) -> PolicyPreview:
    """Return what enforcing a policy would have done in the last seven days. Stores nothing."""
    return caller.run(service.preview_policy, request.application, request.rules)
