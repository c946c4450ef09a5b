"""Turns an identity provider's verified claims into an account and a sign-in."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from keyatlas.core.errors import ForbiddenError
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.permissions import Actor, Role
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.context import AuthContext
from keyatlas.features.auth.oidc import SsoConfig
from keyatlas.features.auth.service.accounts import ACCOUNT_ROLES, add_account
from keyatlas.features.auth.sign_in import ANONYMOUS_ACTOR, create_session
from store import tokens
from store.audit.chain import AuditKind
from store.identities import Account
from store.rows import update
from store.tokens import TokenKind


def sign_in_with_claims(
    context: AuthContext, config: SsoConfig, claims: dict[str, Any], address: str
) -> str:
    """Create or update the account of `claims`, and return the secret for the browser's cookie.

    An account is identified by issuer and subject, never by name, so no claim can take over a local
    account. Without a mapped group, the account's sign-ins end and `ForbiddenError` is raised.
    """
    subject = compute_digest(config.provider.issuer, claims["sub"]).hex
    role = _resolve_role(config, claims)
    with context.begin_unit_of_work(ANONYMOUS_ACTOR) as unit_of_work:
        accounts = context.config.accounts.values()
        account = next((each for each in accounts if each.sso_subject == subject), None)
        if role:
            if account is None:
                name = _get_name(config, claims)
                account = add_account(context, unit_of_work, name, role, sso_subject=subject)
            elif account.role != role:
                account = _change_role(unit_of_work, account, role)
            unit_of_work.actor = Actor(account.id, role)
            lifetime = timedelta(minutes=config.session_minutes)
            return create_session(context, unit_of_work, account, address, lifetime)
        if account:
            tokens.delete_owner_tokens(unit_of_work.cursor, account.id, TokenKind.SIGN_IN)
        unit_of_work.add_audit_event(
            AuditKind.SIGN_IN,
            account.id if account else None,
            action="refused: no group with a role",
            address=address,
        )
    raise ForbiddenError(
        f"You are in no group that has access, by the claim {config.groups_claim!r}."
    )


def _resolve_role(config: SsoConfig, claims: dict[str, Any]) -> Role | None:
    """Return the most privileged role that one of the claimed groups grants."""
    claimed = claims.get(config.groups_claim)
    groups = claimed if isinstance(claimed, list) else [claimed]
    for role in ACCOUNT_ROLES:
        if any(group in groups for group in config.groups_by_role.get(role, ())):
            return role
    return None


def _get_name(config: SsoConfig, claims: dict[str, Any]) -> str:
    if not isinstance(name := claims.get(config.name_claim), str):
        raise ForbiddenError(
            f"The identity provider sent no {config.name_claim!r} claim. An administrator can "
            "choose another with `keyatlas sso set --name-claim`."
        )
    return name


def _change_role(unit_of_work: UnitOfWork, account: Account, role: Role) -> Account:
    account = replace(account, role=role)
    update(unit_of_work.cursor, account)
    unit_of_work.add_audit_event(AuditKind.ACCOUNT, account.id, action="role changed", role=role)
    return account
