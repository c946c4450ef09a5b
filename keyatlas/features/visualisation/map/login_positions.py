"""The positions of stored logins on the current map."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from keyatlas.core.errors import KeyatlasError
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.state_cache import UserStateCache
from keyatlas.features.visualisation.map.schemas import Position
from store.attempts import Attempt, Login


@dataclass(frozen=True)
class ProjectedLogin:
    """A login and its position on the current map, whichever model decided it."""

    login: Login
    position: Position | None


def project_logins(context: VerificationContext, logins: list[Login]) -> list[ProjectedLogin]:
    """Return `logins` with positions on the current map, reprojecting those of earlier models.

    A user who enrolled after training may have had no cloud yet, so theirs are reprojected too.
    """
    version = context.config.model
    trained_ids = set(version.trained_on) if version else set()
    positions: dict[int, Position] = {}
    stale_attempts = []
    for login in logins:
        decision = login.decision
        if version is None or decision.score is None:
            continue
        is_current = decision.model_id == version.id and decision.user_id in trained_ids
        if is_current and decision.x is not None and decision.y is not None:
            positions[decision.seq] = (decision.x, decision.y)
        else:
            stale_attempts.append(login.attempt)
    with suppress(KeyatlasError):
        positions |= (
            _reproject_attempts(context.get_state_cache(), stale_attempts) if stale_attempts else {}
        )
    return [ProjectedLogin(login, positions.get(login.attempt.seq)) for login in logins]


def _reproject_attempts(
    state_cache: UserStateCache, attempts: list[Attempt]
) -> dict[int, Position]:
    model, password_version = state_cache.model, state_cache.version.password_version
    complete = [each for each in attempts if each.is_complete(password_version, model.key_count)]
    if not complete:
        return {}
    positions = model.project(model.encode(np.array([each.keys_ms for each in complete]))).tolist()
    return {each.seq: (x, y) for each, (x, y) in zip(complete, positions, strict=True)}
