"""First-run set-up: the fixed password and the settings that enrolment depends on."""

from collections.abc import Mapping
from typing import Any

from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.core.setting_changes import apply_setting_changes
from keyatlas.core.settings import DEFAULT_PASSWORD
from keyatlas.features.configuration.service.settings import change_settings, set_password

SHARED_PASSWORD_WARNING = (
    "Everyone types this same password, so it is no secret. Never use a real account's."
)


@operation(ADMINS)
def initialise_deployment(
    context: AppContext,
    actor: Actor,
    settings: Mapping[str, Any],
    *,
    password: str | None = None,
    closing_return: bool | None = None,
    start_again: bool = False,
) -> None:
    """Set the fixed password and `settings`. Omitted values stay current, or else default."""
    apply_setting_changes(context.config.settings, settings)
    current = context.config.password
    if password is None:
        password = current.text if current else DEFAULT_PASSWORD
        if password is None:
            raise InvalidInputError(
                "The timings came from a file. Give the password that was typed in it."
            )
    if closing_return is None:
        closing_return = current.closing_return if current and current.text else True
        if current and current.text is None:
            closing_return = len(password) != current.key_count
    set_password(context, actor, password, closing_return=closing_return, start_again=start_again)
    change_settings(context, actor, settings)
