"""Predicted outcomes for unreviewed sessions, and their confirmation by an analyst."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyatlas.core.permissions import ANALYSTS, STAFF, Actor, operation
from keyatlas.features.review.reviewers import find_actor_user_id
from keyatlas.features.review.service.cases import open_case_snapshot
from keyatlas.features.review.service.reviews import ReviewResult, review_sessions
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.sessions import (
    CONFIRMED_NOTE,
    build_session_features,
    list_labelled_cases,
)
from model.suggestions import KnnOutcomeClassifier, LeaveOneOutScore, compute_similarity_threshold
from store.review import case_states, cases
from store.review.case_states import ReviewState


@dataclass(frozen=True)
class Suggestion:
    """`session`, `agreeing` and `disagreeing` are case seqs. `own` marks the caller's own login."""

    session: int
    user: str
    tries: int
    outcome: str
    confidence: float
    agreeing: list[int]
    disagreeing: list[int]
    own: bool


@dataclass(frozen=True)
class SuggestionList:
    """Suggestions by descending confidence.

    `records` holds the leave-one-out score of each outcome. Pass `seen_through` back to confirm.
    """

    items: list[Suggestion]
    unreviewed: int
    reviewed: int
    records: dict[str, LeaveOneOutScore]
    seen_through: int


@operation(STAFF)
def suggest_outcomes(
    context: VisualisationContext, actor: Actor, seqs: Sequence[int]
) -> SuggestionList:
    """Return predicted outcomes for the open sessions of the attempts `seqs`, read-only."""
    model = context.get_state_cache().model
    with open_case_snapshot(context) as cursor:
        config, seen_through = context.config, cases.get_consumer_position(cursor).consumed_seq
        case_seqs = set(cases.get_case_seqs_by_attempt(cursor, seqs).values())
        states = case_states.get_case_states(cursor, sorted(case_seqs)).values()
        unreviewed = [each for each in states if each.state == ReviewState.OPEN]
        query_cases, query_features = build_session_features(cursor, config, model, unreviewed)
        labelled_cases, labelled_features = build_session_features(
            cursor, config, model, list_labelled_cases(cursor)
        )
    is_impostor = np.array(
        [each.state == ReviewState.IMPOSTOR for each in labelled_cases], np.bool_
    )
    classifier = KnnOutcomeClassifier(
        labelled_features, is_impostor, compute_similarity_threshold(model.cohort.embedding)
    )
    caller_user_id = find_actor_user_id(config, actor.id)
    items = [
        Suggestion(
            session=state.case.seq,
            user=config.names[state.case.user_id or ""],
            tries=state.case.tries,
            outcome=_format_outcome(prediction.is_impostor),
            confidence=classifier.compute_confidence(prediction),
            agreeing=[labelled_cases[row].case.seq for row in prediction.agreeing],
            disagreeing=[labelled_cases[row].case.seq for row in prediction.disagreeing],
            own=state.case.user_id == caller_user_id,
        )
        for state, prediction in zip(query_cases, classifier.predict(query_features), strict=True)
        if prediction
    ]
    return SuggestionList(
        sorted(items, key=lambda item: (-item.confidence, item.session)),
        len(unreviewed),
        len(labelled_cases),
        {
            _format_outcome(is_impostor): record
            for is_impostor, record in classifier.leave_one_out_scores.items()
        },
        seen_through,
    )


@operation(ANALYSTS)
def confirm_suggestions(
    context: VisualisationContext,
    actor: Actor,
    sessions: Sequence[int],
    outcome: str,
    seen_through: int,
) -> ReviewResult:
    """Review the open `sessions` as `outcome`, with a note that the model suggested it."""
    return review_sessions(
        context,
        actor,
        sessions,
        outcome,
        note=CONFIRMED_NOTE,
        seen_through=seen_through,
        only_unreviewed=True,
    )


def _format_outcome(is_impostor: bool) -> str:
    return (ReviewState.IMPOSTOR if is_impostor else ReviewState.GENUINE).value
