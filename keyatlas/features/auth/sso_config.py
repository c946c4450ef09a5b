"""Reads the stored configuration of single sign-on."""

from keyatlas.core.context import AppContext
from keyatlas.features.auth.oidc import SsoConfig
from store import integrations

INTEGRATION_NAME = "sso"


def load_sso_config(context: AppContext) -> SsoConfig | None:
    """Return the stored configuration, or None if single sign-on is off."""
    with context.database.read() as cursor:
        stored = integrations.find_integration(cursor, INTEGRATION_NAME)
    return SsoConfig.model_validate_json(stored) if stored else None
