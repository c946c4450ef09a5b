"""k-nearest-neighbour outcome prediction for unreviewed login sessions, from reviewed ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats, RowIndices

NEIGHBOUR_COUNT = 5
# Two sessions are neighbours if only this fraction of pairs of different typists is as similar.
FALSE_NEIGHBOUR_RATE = 0.005
MAX_COHORT_SIZE = 400


@dataclass(frozen=True)
class SessionFeatures:
    """n sessions. `embeddings` is (n, D) session means, so a dot product is a mean cosine."""

    embeddings: Floats
    claimed_users: NDArray[np.str_]
    # (n,): each session's mean cosine similarity to its claimed user's enrolment.
    genuine_similarity: Floats


@dataclass(frozen=True)
class OutcomePrediction:
    """A majority vote. The voters are row indices of reviewed sessions, most similar first."""

    is_impostor: bool
    agreeing: RowIndices
    disagreeing: RowIndices


@dataclass(frozen=True)
class LeaveOneOutScore:
    """Of `made` leave-one-out predictions of an outcome, `right` matched the review."""

    right: int
    made: int


def compute_similarity_threshold(cohort_embeddings: Floats) -> float:
    """Return the minimum cosine similarity of neighbours.

    `cohort_embeddings` is (n, D), with one attempt per typist.
    """
    sample = cohort_embeddings[:MAX_COHORT_SIZE]
    return float(
        np.quantile((sample @ sample.T)[np.triu_indices(len(sample), 1)], 1 - FALSE_NEIGHBOUR_RATE)
    )


class KnnOutcomeClassifier:
    """Predicts whether a session is an impostor's by a vote of its nearest reviewed sessions."""

    def __init__(
        self, reviewed: SessionFeatures, is_impostor: NDArray[np.bool_], min_similarity: float
    ) -> None:
        self._reviewed, self._is_impostor, self._min_similarity = (
            reviewed,
            is_impostor,
            min_similarity,
        )
        predictions = self._predict(reviewed, is_self=np.eye(len(is_impostor), dtype=np.bool_))
        self.leave_one_out_scores = {
            outcome: _score_predictions(outcome, predictions, is_impostor)
            for outcome in (True, False)
        }

    def predict(self, sessions: SessionFeatures) -> list[OutcomePrediction | None]:
        """Return a prediction per session, or None if it has no neighbours or the vote is tied."""
        return self._predict(sessions, is_self=np.array(False))

    def compute_confidence(self, prediction: OutcomePrediction) -> float:
        """Return the lower of the vote share and the leave-one-out precision.

        Both are Laplace-smoothed, so they tend to 0.5 with little evidence.
        """
        votes, score = len(prediction.agreeing), self.leave_one_out_scores[prediction.is_impostor]
        vote_share = (votes + 1) / (votes + len(prediction.disagreeing) + 2)
        return min(vote_share, (score.right + 1) / (score.made + 2))

    def _predict(
        self, sessions: SessionFeatures, is_self: NDArray[np.bool_]
    ) -> list[OutcomePrediction | None]:
        similarity = sessions.embeddings @ self._reviewed.embeddings.T
        same_account = sessions.claimed_users[:, None] == self._reviewed.claimed_users
        # The typist of a session on another account may be this account's genuine user, so it votes
        # only if it is closer than the genuine enrolment by the neighbourhood's radius.
        is_informative = same_account | (
            similarity - sessions.genuine_similarity[:, None] > 1 - self._min_similarity
        )
        is_neighbour = (similarity >= self._min_similarity) & is_informative & ~is_self
        # Another account's genuine user is an impostor on this one.
        votes_impostor = self._is_impostor | ~same_account
        return [
            _count_votes(*row) for row in zip(similarity, is_neighbour, votes_impostor, strict=True)
        ]


def _count_votes(
    similarity: Floats, is_neighbour: NDArray[np.bool_], votes_impostor: NDArray[np.bool_]
) -> OutcomePrediction | None:
    voters = np.flatnonzero(is_neighbour)[np.argsort(-similarity[is_neighbour])[:NEIGHBOUR_COUNT]]
    impostor_voters, genuine_voters = (
        voters[votes_impostor[voters]],
        voters[~votes_impostor[voters]],
    )
    if len(impostor_voters) > len(genuine_voters):
        return OutcomePrediction(True, impostor_voters, genuine_voters)
    return (
        OutcomePrediction(False, genuine_voters, impostor_voters)
        if len(genuine_voters) > len(impostor_voters)
        else None
    )


def _score_predictions(
    outcome: bool, predictions: Sequence[OutcomePrediction | None], is_impostor: NDArray[np.bool_]
) -> LeaveOneOutScore:
    rows = [row for row, each in enumerate(predictions) if each and each.is_impostor == outcome]
    return LeaveOneOutScore(int(np.count_nonzero(is_impostor[rows] == outcome)), len(rows))
