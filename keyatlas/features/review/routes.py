"""The review queue, reviews, snoozes and search."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from keyatlas.core.http.caller import Caller
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review.schemas import ChangeView, SnoozeView
from keyatlas.features.review.service import cases, reviews, snoozes
from keyatlas.features.review.service.confirmations import ConfirmationResult, confirm_attempt
from keyatlas.features.review.service.search import SearchHit, search_logins
from keyatlas.features.review.service.threshold_preview import ThresholdPreview, preview_threshold
from keyatlas.features.verification.schemas import Label

router = APIRouter(tags=["review"])

MAX_SNOOZE_HOURS = snoozes.MAX_SNOOZE_DURATION / timedelta(hours=1)
Seq = Annotated[int, Field(ge=1, le=MAX_SEQ, strict=True)]
SeqInPath = Annotated[int, Path(ge=1, le=MAX_SEQ)]
Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{1,18}$", description="`next` from the page before")
]
NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"description": "Unknown, expired or erased"}}


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ReviewBody(Body):
    attempts: Annotated[list[Seq], Field(description="The `seq` of a case, or of any attempt")]
    outcome: Literal["impostor", "genuine", "dismissed"] | None = None
    note: str = ""
    assignee: Annotated[Name | None, Field(description='An account, or "" for nobody')] = None
    seen_through: Annotated[
        Seq | None, Field(description="From the queue or session. Later tries stay unreviewed")
    ] = None
    only_unreviewed: Annotated[bool, Field(description="Leave colleagues' outcomes alone")] = False
    seen_reviews: Annotated[
        list[Seq] | None,
        Field(description="Each case's `review_seq` as read. A case reviewed since is left alone"),
    ] = None


class ConfirmationBody(Body):
    attempt_id: Annotated[Label, Field(min_length=1, description="The `id` sent to /attempts")]


class UndoBody(Body):
    reviews: Annotated[list[Seq], Field(description="`review_seqs`, or a case's `review_seq`")]


class SnoozeBody(Body):
    user: Name
    hours: Annotated[float, Field(gt=0, le=MAX_SNOOZE_HOURS)]
    note: str = ""


@dataclass(frozen=True)
class HitList:
    items: list[SearchHit]
    next: str | None


@dataclass(frozen=True)
class ChangeList:
    items: list[ChangeView]
    next: str


@router.get("/queue")
def get_queue(
    caller: Caller,
    state: Annotated[list[str] | None, Query(description="Default: open")] = None,
    limit: Limit = 100,
    offset: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
) -> cases.Queue:
    """Incidents and single cases, riskiest first."""
    return caller.run(cases.read_queue, state or ["open"], limit=limit, offset=offset)


@router.get("/sessions/{seq}", responses=NOT_FOUND)
def get_session(seq: SeqInPath, caller: Caller) -> cases.SessionDetail:
    """The login session of a case or an attempt, with its tries and its review history."""
    return caller.run(cases.read_session, seq)


@router.get("/incidents/{seq}", responses=NOT_FOUND)
def get_incident(seq: SeqInPath, caller: Caller, limit: Limit = 100) -> cases.IncidentDetail:
    """An incident and its cases, riskiest first."""
    return caller.run(cases.read_incident, seq, limit=limit)


@router.post("/reviews", responses=NOT_FOUND)
def post_review(body: ReviewBody, caller: Caller) -> reviews.ReviewResult:
    """Give login sessions an outcome, a note or an assignee. Your own logins are left out."""
    return caller.run(
        reviews.review_sessions,
        body.attempts,
        body.outcome,
        note=body.note,
        assignee=body.assignee,
        seen_through=body.seen_through,
        only_unreviewed=body.only_unreviewed,
        seen_reviews=body.seen_reviews,
    )


@router.post("/reviews/undo", responses={**NOT_FOUND, 409: {"description": "Not in force"}})
def post_undo(body: UndoBody, caller: Caller) -> reviews.ReviewResult:
    """Undo reviews, along with what they taught a profile or took back."""
    return caller.run(reviews.undo_reviews, body.reviews)


@router.get("/snoozes")
def get_snoozes(caller: Caller) -> list[SnoozeView]:
    """The snoozes in force."""
    return caller.run(snoozes.list_snoozes)


@router.post("/snoozes", responses=NOT_FOUND)
def post_snooze(body: SnoozeBody, caller: Caller) -> SnoozeView:
    """Keep a user's logins out of the queue for a while. Replays and scripts still alert."""
    return caller.run(snoozes.snooze_user, body.user, timedelta(hours=body.hours), body.note)


@router.delete("/snoozes", status_code=204, responses=NOT_FOUND)
def delete_snooze(user: str, caller: Caller) -> None:
    """End a snooze early."""
    caller.run(snoozes.end_snooze, user)


@router.get("/search", responses=NOT_FOUND)
def get_search(
    caller: Caller,
    user: str | None = None,
    start: AwareDatetime | None = None,
    end: AwareDatetime | None = None,
    verdict: Annotated[list[str] | None, Query()] = None,
    state: Annotated[list[str] | None, Query(description="`none`: raised no alert")] = None,
    source: Annotated[str | None, Query(description="Matched by its beginning")] = None,
    device: str | None = None,
    application: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> HitList:
    """Login attempts with their cases, newest first."""
    hits = caller.run(
        search_logins,
        user=user,
        start=start,
        end=end,
        verdicts=verdict or (),
        states=state or (),
        source=source,
        device=device,
        application=application,
        before_seq=int(cursor) if cursor else None,
        limit=limit,
    )
    return HitList(hits.items, None if hits.next_before_seq is None else str(hits.next_before_seq))


@router.get("/case-changes")
def get_case_changes(caller: Caller, cursor: Cursor = None, limit: Limit = 100) -> ChangeList:
    """What happened to cases, oldest first. Keep `next`, and ask again with it for more."""
    after = int(cursor or 0)
    changes = caller.run(cases.read_case_changes, after, limit)
    return ChangeList(changes, str(changes[-1].seq if changes else after))


@router.get("/threshold-preview")
def get_threshold_preview(caller: Caller, false_match_rate: float) -> ThresholdPreview:
    """What another false match rate would have done to the last seven days. Changes nothing."""
    return caller.run(preview_threshold, false_match_rate)


@router.post(
    "/confirmations",
    responses={**NOT_FOUND, 409: {"description": "A replay, scripted, or without timings"}},
)
def post_confirmation(body: ConfirmationBody, caller: Caller) -> ConfirmationResult:
    """Report that the user passed another factor in this login.

    The attempt enrols or adapts their profile, and its case closes. It is idempotent.
    """
    return caller.run(confirm_attempt, body.attempt_id)
