"""Plans which attempts a review adds to a profile, and which it retracts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.reasons import SPOOFING_REASONS, Reason
from store.database import Cursor
from store.review import cases, confirmations, reviews
from store.review.case_states import ReviewState
from store.review.reviews import Review

# One click must not be able to replace a profile's recent history.
MAX_ADAPTED_ATTEMPTS = 10
# An impostor's session may be longer than its case, or lie partly in another.
SESSION_LOOKUP_WINDOW = timedelta(days=1)
_INELIGIBLE_REASONS = SPOOFING_REASONS | {Reason.WITHOUT_RETURN}


@dataclass(frozen=True)
class ProfileUpdate:
    added_seqs: list[int] = field(default_factory=list)
    retracted_seqs: list[int] = field(default_factory=list)


class ProfileUpdatePlanner:
    """Plans updates for `attempt_seqs` in one transaction. Each plan assumes the earlier ones."""

    def __init__(self, cursor: Cursor, config: ConfigSnapshot, attempt_seqs: Sequence[int]) -> None:
        self._learned_seqs = reviews.filter_learned_attempts(cursor, attempt_seqs)
        # A confirmed login of the fixed password may have enrolled through a copy.
        self._copy_seqs = {
            seq: confirmation.enrolment_seq
            for seq, confirmation in confirmations.get_confirmations(cursor, attempt_seqs).items()
            if confirmation.enrolment_seq
        }
        self._learned_seqs.update(self._copy_seqs.values())
        current = reviews.filter_by_password_version(cursor, attempt_seqs, config.password_version)
        self._eligible_seqs = {
            attempt.seq
            for attempt in cases.list_login_summaries(cursor, current)
            if attempt.risk is not None
            and _INELIGIBLE_REASONS.isdisjoint(attempt.reasons)
            and _can_adapt(config, attempt.user_id)
        }

    def plan_review(
        self,
        outcome: str,
        seen_seqs: Sequence[int],
        session_seqs: Sequence[int],
        earlier_reviews: Sequence[Review],
    ) -> ProfileUpdate:
        """Return the update for a review with `outcome`.

        Genuine adds only `seen_seqs`, which the reviewer was shown. Impostor retracts all of
        `session_seqs`. Dismissal retracts what `earlier_reviews` added.
        """
        if outcome == ReviewState.GENUINE:
            return self._plan_update(
                [seq for seq in seen_seqs if seq in self._eligible_seqs][-MAX_ADAPTED_ATTEMPTS:], []
            )
        if outcome == ReviewState.IMPOSTOR:
            copy_seqs = [self._copy_seqs[seq] for seq in session_seqs if seq in self._copy_seqs]
            return self._plan_update([], [*session_seqs, *copy_seqs])
        added_by_reviews = (
            step.taught for step in earlier_reviews if step.action == ReviewState.GENUINE
        )
        return self._plan_update(
            [], sorted({seq for added_seqs in added_by_reviews for seq in added_seqs})
        )

    def plan_undo(self, review: Review) -> ProfileUpdate:
        """Return the update that reverses `review`."""
        return self._plan_update(review.retracted, review.taught)

    def _plan_update(
        self, seqs_to_add: Sequence[int], seqs_to_retract: Sequence[int]
    ) -> ProfileUpdate:
        update = ProfileUpdate(
            [
                seq
                for seq in seqs_to_add
                if seq in self._eligible_seqs and seq not in self._learned_seqs
            ],
            [seq for seq in seqs_to_retract if seq in self._learned_seqs],
        )
        self._learned_seqs.update(update.added_seqs)
        self._learned_seqs.difference_update(update.retracted_seqs)
        return update


def _can_adapt(config: ConfigSnapshot, user_id: str | None) -> bool:
    user = config.users.get(user_id or "")
    return user is not None and get_ineligibility_reason(user) is None and not user.frozen
