"""The digests of issued secrets. The secrets themselves are never stored."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from store.database import Cursor
from store.rows import Row, select


class TokenKind(StrEnum):
    API = "api"
    SIGN_IN = "sign_in"
    LINK = "link"
    INVITATION = "invitation"


@dataclass(frozen=True)
class Token(Row):
    TABLE = "tokens"
    id: str
    digest: str
    kind: str
    role: str
    owner_id: str | None
    label: str
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


def load_tokens(cursor: Cursor) -> list[Token]:
    """Return the tokens of every kind, oldest first."""
    return select(cursor, Token, "ORDER BY created_at")


def delete_token(cursor: Cursor, token_id: str) -> None:
    """Delete the token with `token_id`."""
    cursor.execute("DELETE FROM tokens WHERE id = ?", [token_id])


def delete_owner_tokens(cursor: Cursor, owner_id: str | None, kind: TokenKind) -> None:
    """Delete the tokens of `kind` that have `owner_id`, which may be None."""
    cursor.execute(
        "DELETE FROM tokens WHERE owner_id IS NOT DISTINCT FROM ? AND kind = ?", [owner_id, kind]
    )


def delete_expired_tokens(cursor: Cursor, now: datetime) -> None:
    """Delete expired sign-ins and links. Other tokens remain, to be listed as expired."""
    cursor.execute("DELETE FROM tokens WHERE kind IN ('sign_in', 'link') AND expires_at < ?", [now])


def delete_sign_in_tokens(cursor: Cursor) -> None:
    """Delete every sign-in and one-time link."""
    cursor.execute("DELETE FROM tokens WHERE kind IN ('sign_in', 'link')")
