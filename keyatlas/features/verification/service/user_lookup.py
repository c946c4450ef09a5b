"""Looking up a user by any of their names."""

from keyatlas.core.context import AppContext
from keyatlas.core.permissions import STAFF, Actor, operation


@operation(STAFF)
def find_user_name(context: AppContext, actor: Actor, name: str) -> str | None:
    """Return the primary name of the user with this name or alias, in any case, or None."""
    config = context.config
    user = config.find_user(name)
    return config.names[user.id] if user else None
