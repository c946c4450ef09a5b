import numpy as np
import pytest

from model.suggestions import (
    KnnOutcomeClassifier,
    LeaveOneOutScore,
    SessionFeatures,
    compute_similarity_threshold,
)

TYPIST_EMBEDDINGS = dict(zip("abxy", np.eye(4), strict=True))


def build_sessions(*codes):
    """Return features for two-letter codes: the true typist, then the claimed user."""
    return SessionFeatures(
        np.reshape([TYPIST_EMBEDDINGS[typist] for typist, _ in codes], (-1, 4)),
        np.array([claimed for _, claimed in codes], np.str_),
        np.array([0.9 * (typist == claimed) for typist, claimed in codes]),
    )


def build_classifier(impostors=(), genuine=()):
    outcomes = np.array([True] * len(impostors) + [False] * len(genuine), np.bool_)
    return KnnOutcomeClassifier(build_sessions(*impostors, *genuine), outcomes, min_similarity=0.8)


@pytest.mark.parametrize(
    ("reviewed", "query", "is_impostor"),
    [
        ({"impostors": ["xa"]}, "xa", True),
        ({"impostors": ["xa"]}, "xb", True),
        ({"genuine": ["aa"]}, "aa", False),
        ({"genuine": ["aa"]}, "ab", True),
        # An attack by b on a's account is no evidence against b's own logins.
        ({"impostors": ["ba"]}, "bb", None),
        ({"impostors": ["xa"]}, "ya", None),
        ({"impostors": ["aa"], "genuine": ["aa"]}, "aa", None),
        ({}, "xa", None),
    ],
)
def test_predict_transfers_outcome_to_same_typist(reviewed, query, is_impostor):
    [prediction] = build_classifier(**reviewed).predict(build_sessions(query))
    assert (prediction and prediction.is_impostor) == is_impostor


def compute_confidence(**reviewed):
    classifier = build_classifier(**reviewed)
    return classifier.compute_confidence(*classifier.predict(build_sessions("xa")))


def test_confidence_rises_from_half_with_evidence():
    assert compute_confidence(impostors=["xa"]) == 0.5
    assert (
        0.5
        < compute_confidence(impostors=["xa"] * 2)
        < compute_confidence(impostors=["xa"] * 9)
        < 0.9
    )


def test_confidence_is_capped_by_leave_one_out_precision():
    contradictory = {"impostors": ["xa"] * 5, "genuine": ["ya", "yb"]}
    assert build_classifier(**contradictory).leave_one_out_scores[True] == LeaveOneOutScore(
        right=5, made=7
    )
    assert compute_confidence(**contradictory) == pytest.approx(6 / 9)


def test_similarity_threshold_gives_target_false_neighbour_rate():
    cohort = np.random.default_rng(0).normal(size=(1000, 8))
    cohort /= np.linalg.norm(cohort, axis=1, keepdims=True)
    is_neighbour = cohort[400:700] @ cohort[700:].T >= compute_similarity_threshold(cohort)
    assert is_neighbour.mean() == pytest.approx(0.005, abs=0.002)
