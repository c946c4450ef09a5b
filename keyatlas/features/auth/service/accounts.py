"""Dashboard accounts. Each holder chooses their password through a one-time link."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.ledger import append_to_ledger
from keyatlas.core.names import normalise_name, validate_name
from keyatlas.core.permissions import ADMINS, OWNERS, STAFF, Actor, Role, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.credentials import issue_token
from store import identities, tokens
from store.audit.chain import AuditKind
from store.identities import Account, Name, NameKind
from store.rows import insert, update
from store.tokens import TokenKind

ACCOUNT_ROLES = (Role.ADMIN, Role.ANALYST, Role.AUDITOR)
LINK_LIFETIME = timedelta(hours=24)
LINK_PATH = "/welcome"


@dataclass(frozen=True)
class AccountSummary:
    name: str
    role: str
    has_password: bool
    created_at: datetime
    uses_sso: bool


@operation(STAFF)
def get_own_name(context: AppContext, actor: Actor) -> str:
    """Return the name of the actor's account, or else the actor's id."""
    return context.config.names.get(actor.id, actor.id)


@operation(ADMINS)
def list_accounts(context: AppContext, actor: Actor) -> list[AccountSummary]:
    """Return every account, oldest first."""
    config = context.config
    return [
        AccountSummary(
            config.names[account.id],
            account.role,
            bool(account.password_hash),
            account.created_at,
            bool(account.sso_subject),
        )
        for account in config.accounts.values()
    ]


@operation(ADMINS)
def create_account(context: AppContext, actor: Actor, name: str, role: Role) -> str:
    """Create an account, and return the URL path of its one-time link."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        account = add_account(context, unit_of_work, name, role)
        return _issue_link(unit_of_work, account.id, account.role)


@operation(ADMINS)
def create_account_link(context: AppContext, actor: Actor, name: str) -> str:
    """Return the URL path of a new one-time link, which replaces the account's earlier links."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        account = context.config.get_account(name)
        if account.sso_subject:
            raise ConflictError(f"{name!r} uses single sign-on, and cannot have a password.")
        tokens.delete_owner_tokens(unit_of_work.cursor, account.id, TokenKind.LINK)
        return _issue_link(unit_of_work, account.id, account.role)


@operation(OWNERS)
def create_first_account_link(context: AppContext, actor: Actor) -> str | None:
    """Return the URL path of a link that creates the first administrator, or None if one exists."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        if context.config.accounts:
            return None
        tokens.delete_owner_tokens(unit_of_work.cursor, None, TokenKind.LINK)
        return _issue_link(unit_of_work, None, Role.ADMIN)


@operation(ADMINS)
def set_account_role(context: AppContext, actor: Actor, name: str, role: Role) -> None:
    """Change the role of the account `name`, which must not be the actor's own."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        account = _get_other_account(context, actor, name)
        if account.sso_subject:
            raise ConflictError(f"The role of {name!r} follows their single sign-on groups.")
        update(unit_of_work.cursor, replace(account, role=_validate_role(role)))
        unit_of_work.add_audit_event(
            AuditKind.ACCOUNT, account.id, action="role changed", role=role
        )


@operation(ADMINS)
def remove_account(context: AppContext, actor: Actor, name: str) -> None:
    """Remove the account `name`, which must not be the actor's own. A restore keeps it removed."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        account = _get_other_account(context, actor, name)
        append_to_ledger(context.data_directory, [account.id])
        apply_account_removal(unit_of_work, account.id)


def apply_account_removal(unit_of_work: UnitOfWork, account_id: str) -> None:
    """Delete the account and its sign-ins, and add the audit event."""
    identities.delete_account(unit_of_work.cursor, account_id)
    unit_of_work.add_audit_event(AuditKind.ACCOUNT, account_id, action="removed")


def add_account(
    context: AppContext,
    unit_of_work: UnitOfWork,
    name: str,
    role: Role,
    sso_subject: str | None = None,
) -> Account:
    """Store and return an account without a password. Raise `ConflictError` if `name` is taken."""
    name = validate_name(name)
    if context.config.find_account(name):
        raise ConflictError(f"There is already an account named {name!r}.")
    account = Account(generate_id(), _validate_role(role), None, unit_of_work.now, sso_subject)
    insert(unit_of_work.cursor, [account])
    insert(unit_of_work.cursor, [Name(NameKind.ACCOUNT, normalise_name(name), name, account.id)])
    unit_of_work.add_audit_event(AuditKind.ACCOUNT, account.id, action="created", role=role)
    return account


def _issue_link(unit_of_work: UnitOfWork, account_id: str | None, role: str) -> str:
    _, code = issue_token(
        unit_of_work, TokenKind.LINK, role, owner_id=account_id, lifetime=LINK_LIFETIME
    )
    unit_of_work.add_audit_event(AuditKind.ACCOUNT, account_id, action="link issued")
    return f"{LINK_PATH}?code={code}"


def _get_other_account(context: AppContext, actor: Actor, name: str) -> Account:
    account = context.config.get_account(name)
    if account.id == actor.id:
        raise ConflictError(
            "You cannot remove or demote your own account. Ask another administrator."
        )
    return account


def _validate_role(role: Role) -> Role:
    if role not in ACCOUNT_ROLES:
        raise InvalidInputError(
            f"An account's role is one of {', '.join(ACCOUNT_ROLES)}, not {role}."
        )
    return role
