"""Lookup of stored logins, and their representation in the API and the dashboard."""

from dataclasses import dataclass
from datetime import datetime

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import NotFoundError
from keyatlas.core.identifiers import compute_digest
from store import attempts
from store.attempts import Login
from store.database import Cursor


@dataclass(frozen=True)
class LoginView:
    """A login attempt with its decision. An unknown user's has no id, name or timings."""

    seq: int
    id: str | None
    user: str | None
    verdict: str
    reasons: list[str]
    score: float | None
    judged_score: float | None
    x: float | None
    y: float | None
    keys: list[list[float]] | None
    session: str | None
    device: str | None
    recorder: str | None
    source: str | None
    application: str | None
    typed_at: datetime | None
    received_at: datetime
    replay_of: int | None
    # The user typed their own password, so `keys` is None even if it was scored.
    own_password: bool

    @classmethod
    def from_login(cls, login: Login, config: ConfigSnapshot) -> LoginView:
        """Return the view of `login`, with its user's name from `config`."""
        attempt, decision = login.attempt, login.decision
        return cls(
            seq=attempt.seq,
            id=attempt.id,
            user=config.names.get(attempt.user_id or ""),
            verdict=decision.verdict,
            reasons=decision.reasons,
            score=decision.score,
            judged_score=decision.judged_score,
            x=decision.x,
            y=decision.y,
            keys=attempt.keys_ms.tolist() or None,
            session=attempt.session,
            device=attempt.device,
            recorder=attempt.recorder,
            source=attempt.source,
            application=attempt.application,
            typed_at=attempt.typed_at,
            received_at=attempt.received_at,
            replay_of=decision.replay_of,
            own_password=decision.credential_seq is not None,
        )


def get_login(cursor: Cursor, reference: str | int) -> Login:
    """Return the login whose client id (str) or sequence number (int) is `reference`.

    Raise `NotFoundError` if there is none.
    """
    login = (
        attempts.find_login_by_seq(cursor, reference)
        if isinstance(reference, int)
        else attempts.find_login_by_digest(cursor, compute_digest(reference))
    )
    if login is None:
        raise NotFoundError("There is no such login attempt. It may have expired or been erased.")
    return login
