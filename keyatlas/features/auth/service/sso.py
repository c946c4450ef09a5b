"""Operations that set up single sign-on."""

from typing import Any

from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.oidc import SsoConfig, SsoOptions, discover_provider
from keyatlas.features.auth.sso_config import INTEGRATION_NAME, load_sso_config
from store import integrations, tokens
from store.audit.chain import AuditKind
from store.tokens import TokenKind

CALLBACK_PATH = "/sign-in/sso/callback"


@operation(ADMINS)
def enable_sso(context: AppContext, actor: Actor, issuer: str, options: SsoOptions) -> None:
    """Store the provider `issuer` and `options`, and end every sign-in made by the earlier ones."""
    if not any(options.groups_by_role.values()):
        raise InvalidInputError("Name at least one group for a role, or nobody could sign in.")
    if "openid" not in options.scope.split():
        raise InvalidInputError(f"The scope {options.scope!r} must include openid.")
    config = SsoConfig(**options.model_dump(), provider=discover_provider(issuer))
    with context.begin_unit_of_work(actor) as unit_of_work:
        _replace_config(context, unit_of_work, config.model_dump_json())
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS,
            action="single sign-on set",
            issuer=issuer,
            groups=options.groups_by_role,
        )


@operation(ADMINS)
def disable_sso(context: AppContext, actor: Actor) -> None:
    """Delete the configuration, and end every sign-in made with it."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        _replace_config(context, unit_of_work, None)
        unit_of_work.add_audit_event(AuditKind.SETTINGS, action="single sign-on removed")


@operation(ADMINS)
def describe_sso(context: AppContext, actor: Actor) -> dict[str, Any] | None:
    """Return the configuration without the client secret, or None if single sign-on is off."""
    config = load_sso_config(context)
    return config.model_dump(mode="json", exclude={"client_secret"}) if config else None


def _replace_config(context: AppContext, unit_of_work: UnitOfWork, config_json: str | None) -> None:
    integrations.save_integration(unit_of_work.cursor, INTEGRATION_NAME, config_json)
    for account in context.config.accounts.values():
        if account.sso_subject:
            tokens.delete_owner_tokens(unit_of_work.cursor, account.id, TokenKind.SIGN_IN)
