"""Challenges that an API client starts and polls. `answering` has the browser's side."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.errors import NotFoundError, RateLimitError
from keyatlas.core.identifiers import compute_digest, generate_id
from keyatlas.core.permissions import SUBMITTERS, Actor, operation
from keyatlas.features.verification.policy import Action
from keyatlas.features.verification.service.logins import check_bound_user
from store import challenges
from store.challenges import Challenge
from store.rows import insert

CHALLENGE_LIFETIME = timedelta(minutes=10)
# After expiry, so that a client can still read a result from the last second.
RESULT_RETENTION = timedelta(minutes=5)
MAX_PENDING_CHALLENGES = 20


class ChallengeState(StrEnum):
    """`completed` and `expired` are final."""

    PENDING = "pending"
    COMPLETED = "completed"
    EXPIRED = "expired"


@dataclass(frozen=True)
class ChallengeLink:
    """A new challenge. `url` is secret, and cannot be read again."""

    id: str
    url: str
    expires_at: datetime


@dataclass(frozen=True)
class ChallengeStatus:
    """`verdict` and `action` are those of the last entry, and null until `state` is `completed`."""

    id: str
    state: ChallengeState
    verdict: str | None
    reasons: list[str]
    action: Action | None


@operation(SUBMITTERS)
def start_challenge(
    context: AppContext, actor: Actor, user: str, application: str | None, *, base_url: str
) -> ChallengeLink:
    """Create a single-use challenge for `user`, whose URL begins with `base_url`."""
    check_bound_user(context.config, actor, user)
    context.config.get_password()
    secret, now = secrets.token_urlsafe(32), get_utc_now()
    with context.database.write() as cursor:
        user_id = context.config.get_user(user).id
        pending_count = challenges.count_pending_challenges(cursor, actor.id, user_id, now)
        if pending_count >= MAX_PENDING_CHALLENGES:
            raise RateLimitError(
                f"This token has MAX_PENDING_CHALLENGES={MAX_PENDING_CHALLENGES} for this user. "
                "Retry when one is completed or has expired."
            )
        challenge = Challenge(
            generate_id(),
            compute_digest(secret).hex,
            actor.id,
            user_id,
            application,
            now + CHALLENGE_LIFETIME,
            attempt_ids=[],
        )
        insert(cursor, [challenge])
    return ChallengeLink(challenge.id, f"{base_url}/challenge/{secret}", challenge.expires_at)


@operation(SUBMITTERS)
def read_challenge(context: AppContext, actor: Actor, challenge_id: str) -> ChallengeStatus:
    """Return the status of a challenge that `actor` started. Any other is not found."""
    with context.database.read() as cursor:
        challenge = challenges.find_challenge(cursor, challenge_id)
    if challenge is None or challenge.actor_id != actor.id:
        raise NotFoundError("This token started no challenge with that id, or it was deleted.")
    action = Action(challenge.action) if challenge.action else None
    return ChallengeStatus(
        challenge.id,
        get_challenge_state(challenge),
        challenge.verdict,
        challenge.reasons or [],
        action,
    )


def delete_expired_challenges(context: AppContext) -> None:
    """Delete the challenges that expired more than `RESULT_RETENTION` ago."""
    with context.database.write() as cursor:
        challenges.delete_challenges_before(cursor, get_utc_now() - RESULT_RETENTION)


def get_challenge_state(challenge: Challenge) -> ChallengeState:
    """Return the state of `challenge` now."""
    if challenge.verdict:
        return ChallengeState.COMPLETED
    is_expired = challenge.expires_at <= get_utc_now()
    return ChallengeState.EXPIRED if is_expired else ChallengeState.PENDING
