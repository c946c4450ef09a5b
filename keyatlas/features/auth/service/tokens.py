"""API tokens."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.ledger import append_to_ledger
from keyatlas.core.names import validate_name
from keyatlas.core.permissions import ADMINS, Actor, Role, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.credentials import issue_token
from store.audit.chain import AuditKind
from store.rows import update
from store.tokens import Token, TokenKind

TOKEN_ROLES = (
    Role.AGENT,
    Role.APPLICATION,
    Role.ANALYST,
    Role.AUDITOR,
    Role.ADMIN,
    Role.WALL,
    Role.DIRECTORY,
)
MAX_LIFETIME_DAYS = 3650


@dataclass(frozen=True)
class TokenSummary:
    id: str
    role: str
    label: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    user: str | None

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= get_utc_now() else "active"


@operation(ADMINS)
def create_token(
    context: AppContext,
    actor: Actor,
    role: Role,
    label: str = "",
    days: int | None = None,
    *,
    user: str | None = None,
) -> str:
    """Return a new token's secret. Without `days` it works until it is revoked.

    With `user`, an agent token may submit attempts for that user only, and is erased with them.
    """
    if user is not None and role != Role.AGENT:
        raise InvalidInputError(
            f"Only an agent token can be bound to a user, but the role is {role}."
        )
    if role not in TOKEN_ROLES:
        raise InvalidInputError(f"A token's role is one of {', '.join(TOKEN_ROLES)}, not {role}.")
    if days is not None and not 1 <= days <= MAX_LIFETIME_DAYS:
        raise InvalidInputError(f"A token can last from 1 to {MAX_LIFETIME_DAYS} days, not {days}.")
    label, lifetime = label.strip() and validate_name(label), timedelta(days=days) if days else None
    with context.begin_unit_of_work(actor) as unit_of_work:
        user_id = None if user is None else context.config.get_user(user).id
        token, secret = issue_token(
            unit_of_work, TokenKind.API, role, owner_id=user_id, label=label, lifetime=lifetime
        )
        unit_of_work.add_audit_event(AuditKind.TOKEN, token.id, action="created", role=role)
    return secret


@operation(ADMINS)
def list_tokens(context: AppContext, actor: Actor) -> list[TokenSummary]:
    """Return every API token, including revoked and expired ones, oldest first."""
    return [
        TokenSummary(
            token.id,
            token.role,
            token.label,
            token.created_at,
            token.expires_at,
            token.revoked_at,
            context.config.names.get(token.owner_id or ""),
        )
        for token in _list_api_tokens(context)
    ]


@operation(ADMINS)
def revoke_token(context: AppContext, actor: Actor, token_id: str) -> None:
    """Revoke the API token `token_id`. A restore keeps it revoked."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        token = next((token for token in _list_api_tokens(context) if token.id == token_id), None)
        if token is None:
            raise NotFoundError("No token has that id. `keyatlas token list` shows them.")
        if token.revoked_at is None:
            append_to_ledger(context.data_directory, [token.id])
            apply_token_revocation(unit_of_work, token)


def apply_token_revocation(unit_of_work: UnitOfWork, token: Token) -> None:
    """Mark `token` as revoked, and add the audit event."""
    update(unit_of_work.cursor, replace(token, revoked_at=unit_of_work.now))
    unit_of_work.add_audit_event(AuditKind.TOKEN, token.id, action="revoked")


def _list_api_tokens(context: AppContext) -> list[Token]:
    return [each for each in context.config.tokens_by_digest.values() if each.kind == TokenKind.API]
