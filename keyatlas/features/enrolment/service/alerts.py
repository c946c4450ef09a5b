"""Open alerts about invitation links."""

from dataclasses import dataclass

from keyatlas.core.context import AppContext
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.enrolment.state import is_enrolment_blocked
from store.identities import Consent


@dataclass(frozen=True)
class LinkAlerts:
    """The names of the users with each kind of alert, in name order."""

    pending_withdrawals: list[str]
    blocked_enrolments: list[str]


@operation(STAFF)
def list_link_alerts(context: AppContext, actor: Actor) -> LinkAlerts:
    """Return the open alerts. It reads no table, so every page can call it."""
    config = context.config
    users = [user for _, user in config.users_by_name]
    return LinkAlerts(
        [config.names[user.id] for user in users if user.consent == Consent.WITHDRAWAL_PENDING],
        [config.names[user.id] for user in users if is_enrolment_blocked(config, user)],
    )
