"""Issues secrets, and resolves a secret to its actor."""

import hashlib
import secrets
from collections.abc import Container
from datetime import timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.identifiers import generate_id
from keyatlas.core.permissions import Actor, Role
from keyatlas.core.unit_of_work import UnitOfWork
from store.rows import insert
from store.tokens import Token, TokenKind

BEARER_KINDS = (TokenKind.API, TokenKind.INVITATION)


def issue_token(
    unit_of_work: UnitOfWork,
    kind: TokenKind,
    role: str,
    *,
    owner_id: str | None = None,
    label: str = "",
    lifetime: timedelta | None = None,
) -> tuple[Token, str]:
    """Store a new token, and return it with its secret. Only the secret's digest is stored."""
    secret = f"ka_{secrets.token_urlsafe(32)}"
    expires_at = unit_of_work.now + lifetime if lifetime else None
    token = Token(
        generate_id()[:12],
        _hash_secret(secret),
        kind,
        role,
        owner_id,
        label,
        unit_of_work.now,
        expires_at,
    )
    insert(unit_of_work.cursor, [token])
    return token, secret


def find_active_token(config: ConfigSnapshot, secret: str, kinds: Container[str]) -> Token | None:
    """Return the active token for `secret` if its kind is in `kinds`, or else None."""
    token = config.tokens_by_digest.get(_hash_secret(secret))
    return token if token and token.kind in kinds and is_token_active(token) else None


def is_token_active(token: Token) -> bool:
    """Return whether `token` is neither revoked nor expired."""
    return not token.revoked_at and (token.expires_at is None or get_utc_now() < token.expires_at)


def authenticate_bearer(config: ConfigSnapshot, secret: str) -> Actor | None:
    """Return the actor for an API token or invitation `secret`, or None if it is invalid."""
    token = find_active_token(config, secret, BEARER_KINDS)
    if token is None:
        return None
    if token.kind == TokenKind.API:
        return Actor(token.id, Role(token.role), bound_user_id=token.owner_id)
    return Actor(token.owner_id or token.id, Role(token.role))


def authenticate_cookie(config: ConfigSnapshot, secret: str) -> Actor | None:
    """Return the actor for a sign-in `secret`, with the account's current role, or None."""
    token = find_active_token(config, secret, [TokenKind.SIGN_IN])
    account = config.accounts.get(token.owner_id or "") if token else None
    return Actor(account.id, Role(account.role)) if account else None


def _hash_secret(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
