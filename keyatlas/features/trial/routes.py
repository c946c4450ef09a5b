"""The trial's page and its one route. They are served by `keyatlas try` only, and store nothing."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from keyatlas.core.http.rendering import create_page_renderer
from keyatlas.core.settings import DEFAULT_FALSE_MATCH_RATE, DEFAULT_PASSWORD
from keyatlas.features.verification.schemas import Keys
from model.bundle import PretrainedModel
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.profile import build_scoring_profile
from model.stream import judge_rows
from model.verdict import compute_thresholds

KEY_COUNT = len(DEFAULT_PASSWORD) + 1  # with the closing Return
MAX_ENROLMENT_SIZE = 50

router = APIRouter()
render_page = create_page_renderer("keyatlas.features.trial")

PasswordKeys = Annotated[Keys, Field(min_length=KEY_COUNT, max_length=KEY_COUNT)]


class TrialRequest(BaseModel):
    """The enrolment that the page holds, oldest first, and one attempt to verify against it."""

    enrolment: Annotated[
        list[PasswordKeys], Field(min_length=MIN_SCORED_ATTEMPTS, max_length=MAX_ENROLMENT_SIZE)
    ]
    probe: PasswordKeys


@dataclass(frozen=True)
class TrialResult:
    """The probe's verdict, and its risk from 0 to 100."""

    verdict: str
    risk: float


@router.get("/")
def get_trial_page() -> HTMLResponse:
    """Return the HTML of the trial page."""
    return render_page(
        "trial.html",
        password=DEFAULT_PASSWORD,
        min_enrolment_size=MIN_SCORED_ATTEMPTS,
        max_enrolment_size=MAX_ENROLMENT_SIZE,
    )


@router.post("/api/v1/trial")
def verify_probe(request: TrialRequest) -> TrialResult:
    """Decide `request.probe` alone, with the pretrained comparator and the default thresholds."""
    model = PretrainedModel(KEY_COUNT)
    profile = build_scoring_profile(model, np.array(request.enrolment))
    assert profile is not None  # `enrolment` has at least MIN_SCORED_ATTEMPTS
    scored = judge_rows(
        model,
        {"": profile},
        np.array([""]),
        model.encode(np.array([request.probe])),
        compute_thresholds(DEFAULT_FALSE_MATCH_RATE),
        adapt=False,
    )
    return TrialResult(str(scored.verdict[0]), float(scored.score[0]))
