"""Answering a challenge that a client started.

Like signing in, these are not operations: the URL's secret is the only credential.
"""

from dataclasses import replace

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import NotFoundError
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.auth.credentials import is_token_active
from keyatlas.features.challenge.entries import MAX_ENTRY_COUNT, build_submission, should_retry
from keyatlas.features.challenge.service.challenges import ChallengeState, get_challenge_state
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.policy import find_policy
from keyatlas.features.verification.service.logins import Answer, submit_login
from store import challenges
from store.challenges import Challenge
from store.database import Cursor
from store.rows import update

CLOSED_MESSAGE = "This link has expired or was already used. Start the login again."


def open_challenge(context: AppContext, secret: str) -> Challenge:
    """Return the pending challenge for `secret`, or raise `NotFoundError`."""
    with context.database.read() as cursor:
        return _get_pending_challenge(context.config, cursor, secret)


def answer_challenge(context: VerificationContext, secret: str, field_json: str) -> Answer | None:
    """Submit an entry. Return its answer if another entry is needed, or None on completion."""
    with context.database.write() as cursor:
        config = context.config
        challenge = _get_pending_challenge(config, cursor, secret)
        submission = build_submission(
            field_json,
            user=config.names[challenge.user_id],
            session=challenge.id,
            application=challenge.application,
        )
        # Counted before scoring, so that concurrent requests cannot exceed the limit.
        attempt_ids = list(dict.fromkeys([*challenge.attempt_ids, submission.id]))
        if len(attempt_ids) > MAX_ENTRY_COUNT:
            raise NotFoundError(CLOSED_MESSAGE)
        update(cursor, replace(challenge, attempt_ids=attempt_ids))
    actor = Actor(challenge.actor_id, Role.AGENT, bound_user_id=challenge.user_id)
    answer = submit_login(context, actor, submission).result()
    policy = find_policy(config, challenge.application)
    if should_retry(answer, len(attempt_ids), is_enforced=bool(policy and policy.is_enforced)):
        return answer
    with context.database.write() as cursor:
        current = challenges.find_challenge(cursor, challenge.id)
        if current and get_challenge_state(current) == ChallengeState.PENDING:
            completed = replace(
                current,
                verdict=str(answer.verdict),
                reasons=[str(reason) for reason in answer.reasons],
                action=answer.action.value,
            )
            update(cursor, completed)
    return None


def _get_pending_challenge(config: ConfigSnapshot, cursor: Cursor, secret: str) -> Challenge:
    challenge = challenges.find_challenge_by_digest(cursor, compute_digest(secret).hex)
    if (
        challenge is None
        or get_challenge_state(challenge) != ChallengeState.PENDING
        or challenge.user_id not in config.users
        or not _is_actor_active(config, challenge.actor_id)
    ):
        raise NotFoundError(CLOSED_MESSAGE)
    return challenge


def _is_actor_active(config: ConfigSnapshot, actor_id: str) -> bool:
    return actor_id in config.accounts or any(
        token.id == actor_id and is_token_active(token) for token in config.tables.tokens
    )
