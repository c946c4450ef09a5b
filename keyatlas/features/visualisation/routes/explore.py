"""The routes of the Explore page."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from keyatlas.core.http.caller import Caller
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review.routes import NOT_FOUND, Body
from keyatlas.features.review.service.reviews import ReviewResult
from keyatlas.features.visualisation.explore.catalogue import (
    MAX_PATH_LENGTH,
    ProjectionRequest,
    Seq,
    Seqs,
)
from keyatlas.features.visualisation.explore.drift_trails import DriftTrails
from keyatlas.features.visualisation.explore.jobs import Projection
from keyatlas.features.visualisation.explore.polling import ViewStatus
from keyatlas.features.visualisation.explore.risk_map import RiskMap
from keyatlas.features.visualisation.service import explore, suggestions

router = APIRouter(prefix="/explore", tags=["explore"])

CONFLICT_RESPONSE: dict[int | str, dict[str, Any]] = {
    409: {"description": "There is no model, or these attempts do not allow it"}
}


class AttemptSelection(Body):
    attempts: Seqs


class ExportSelection(AttemptSelection):
    time_zone: Annotated[
        str, Field(max_length=64, description="The IANA time zone in which times are written")
    ] = "UTC"


class UserSelection(AttemptSelection):
    user: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]


class PathSelection(UserSelection):
    attempts: Annotated[tuple[Seq, ...], Field(max_length=MAX_PATH_LENGTH)]


class SuggestionConfirmation(Body):
    sessions: Seqs
    outcome: Literal["impostor", "genuine"]
    seen_through: Seq


@router.get("/sample", responses=NOT_FOUND | CONFLICT_RESPONSE)
def get_sample(
    caller: Caller,
    attempt: Annotated[int | None, Query(ge=1, le=MAX_SEQ)] = None,
    user: Annotated[str | None, Query(max_length=MAX_NAME_LENGTH)] = None,
    seed: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
) -> explore.ExploreSample:
    """Attempts with their timings and embeddings: around an attempt or a user, or of everyone."""
    return caller.run(explore.draw_sample, attempt_seq=attempt, name=user, seed=seed)


@router.get("/edition")
def get_edition(caller: Caller) -> str:
    """A sample with another `edition` is out of date: the model is new, or someone was erased."""
    return caller.run(explore.read_sample_version)


@router.post("/projections", responses=CONFLICT_RESPONSE)
def post_projection(body: ProjectionRequest, caller: Caller) -> ViewStatus[Projection]:
    """Send the same request every second or so, until the answer has a `view` or a `failure`."""
    return caller.run(explore.prepare_projection, body)


@router.post("/risk-maps", responses=NOT_FOUND | CONFLICT_RESPONSE)
def post_risk_map(body: PathSelection, caller: Caller) -> ViewStatus[RiskMap]:
    """A dense map of the user's risk, through a sample's `path`. Poll it as a projection."""
    return caller.run(explore.prepare_risk_map, body.user, body.attempts)


@router.post("/drift-trails", responses=NOT_FOUND | CONFLICT_RESPONSE)
def post_drift_trails(body: UserSelection, caller: Caller) -> ViewStatus[DriftTrails]:
    """The user's typing by period, within a sample's attempts. Poll it as a projection."""
    return caller.run(explore.prepare_drift_trails, body.user, body.attempts)


@router.post(
    "/exports",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}, **CONFLICT_RESPONSE},
)
def post_export(body: ExportSelection, caller: Caller) -> Response:
    """These attempts and their timings as CSV. The export is audited."""
    text = caller.run(explore.export_attempts, body.attempts, body.time_zone)
    return Response(text, media_type="text/csv")


@router.post("/exclusions", responses=CONFLICT_RESPONSE)
def post_exclusion(body: AttemptSelection, caller: Caller) -> dict[str, int]:
    """Takes enrolment attempts out of their profiles. For `admin` only."""
    return {"excluded": caller.run(explore.exclude_from_enrolment, body.attempts)}


@router.post("/suggestions", responses=CONFLICT_RESPONSE)
def post_suggestions(body: AttemptSelection, caller: Caller) -> suggestions.SuggestionList:
    """The model's suggested outcomes for these attempts' open sessions. It changes nothing."""
    return caller.run(suggestions.suggest_outcomes, body.attempts)


@router.post("/confirmations", responses=NOT_FOUND | CONFLICT_RESPONSE)
def post_confirmation(body: SuggestionConfirmation, caller: Caller) -> ReviewResult:
    """Reviews sessions as was suggested. `POST /reviews/undo` takes it back."""
    return caller.run(
        suggestions.confirm_suggestions, body.sessions, body.outcome, body.seen_through
    )
