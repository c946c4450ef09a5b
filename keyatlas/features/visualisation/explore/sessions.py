"""Converts review cases to the features that `model.suggestions` classifies."""

from collections.abc import Sequence

import numpy as np

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.features.review.profile_updates import MAX_ADAPTED_ATTEMPTS
from keyatlas.features.verification.reasons import SPOOFING_REASONS
from keyatlas.features.visualisation.explore.attempts import (
    encode_attempts,
    load_latest_enrolment,
    load_visible_attempts,
)
from model.bundle import Model
from model.enrolment import group_rows_by_label
from model.suggestions import SessionFeatures
from store.database import Cursor
from store.review import case_states, cases, reviews
from store.review.case_states import CaseFilter, CaseState, ReviewState

CONFIRMED_NOTE = "Confirmed an outcome that the model suggested from similar sessions."
MAX_LABELLED_CASES = 300


def list_labelled_cases(cursor: Cursor) -> list[CaseState]:
    """Return the latest cases reviewed as impostor or genuine.

    Confirmed suggestions are excluded, so that a wrong prediction cannot reinforce itself.
    """
    case_filter = CaseFilter([ReviewState.IMPOSTOR, ReviewState.GENUINE])
    states = case_states.find_cases(
        cursor, case_filter, 5 * MAX_LABELLED_CASES, riskiest_first=False
    )
    rulings = reviews.list_reviews_by_seq(cursor, [each.ruling_seq or 0 for each in states])
    notes = reviews.get_notes_by_record(cursor, [ruling.note_record for ruling in rulings])
    suggested_seqs = {each.seq for each in rulings if notes.get(each.note_record) == CONFIRMED_NOTE}
    return [each for each in states if each.ruling_seq not in suggested_seqs][:MAX_LABELLED_CASES]


def build_session_features(
    cursor: Cursor, config: ConfigSnapshot, model: Model, states: Sequence[CaseState]
) -> tuple[list[CaseState], SessionFeatures]:
    """Return the comparable cases among `states`, and their features in the same order.

    A case is represented by the attempts that a review of it would adapt the profile with.
    """
    seqs_by_case = cases.get_attempt_seqs_by_case(cursor, [each.case.seq for each in states])
    latest = {case: seqs[-MAX_ADAPTED_ATTEMPTS:] for case, seqs in seqs_by_case.items()}
    attempts = cases.list_login_summaries(cursor, [seq for seqs in latest.values() for seq in seqs])
    automated_seqs = {
        attempt.seq for attempt in attempts if SPOOFING_REASONS.intersection(attempt.reasons)
    }
    batch = load_visible_attempts(
        cursor, config, [attempt.seq for attempt in attempts if attempt.risk is not None]
    )
    embeddings = encode_attempts(cursor, config, model, batch).embedding
    row_by_seq = {seq: row for row, seq in enumerate(batch.seq.tolist())}
    enrolled = load_latest_enrolment(cursor, config, list(set(batch.user_id.tolist())))
    enrolment_embeddings = model.encode(enrolled.keys_ms).embedding
    centroids = {
        user: enrolment_embeddings[user_rows].mean(axis=0)
        for user, user_rows in group_rows_by_label(enrolled.user_id).items()
    }

    # Replays and scripts are excluded: their timings do not identify who sent them.
    comparable, session_embeddings, genuine_similarity = [], [], []
    for state in states:
        seqs, centroid = latest.get(state.case.seq, []), centroids.get(state.case.user_id or "")
        rows = [row_by_seq[seq] for seq in seqs if seq in row_by_seq]
        if rows and centroid is not None and automated_seqs.isdisjoint(seqs):
            comparable.append(state)
            session_embeddings.append(embeddings[rows].mean(axis=0))
            genuine_similarity.append(session_embeddings[-1] @ centroid)
    return comparable, SessionFeatures(
        np.reshape(session_embeddings, (len(comparable), embeddings.shape[1])),
        np.array([each.case.user_id for each in comparable], np.str_),
        np.array(genuine_similarity),
    )
