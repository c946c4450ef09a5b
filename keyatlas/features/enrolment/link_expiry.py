"""Invitation links expire `LINK_IDLE_TIMEOUT` after their last use."""

from dataclasses import replace
from datetime import timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.permissions import SERVER_ACTOR, Actor
from store.rows import update

LINK_IDLE_TIMEOUT = timedelta(days=30)
# A renewal reloads the configuration tables and adds a seal: too costly for every entry.
MIN_RENEWAL_INTERVAL = timedelta(hours=1)


def renew_link(context: AppContext, actor: Actor) -> None:
    """Restart the idle timeout of the link that the enrollee `actor` has just used."""
    link = context.config.invitations.get(actor.id)
    expires_at = get_utc_now() + LINK_IDLE_TIMEOUT
    if link is None or (link.expires_at and expires_at - link.expires_at < MIN_RENEWAL_INTERVAL):
        return
    with context.begin_unit_of_work(actor) as unit_of_work:
        if context.config.invitations.get(actor.id) == link:
            update(unit_of_work.cursor, replace(link, expires_at=expires_at))


def set_missing_link_expiry(context: AppContext) -> None:
    """Start the idle timeout of format 1 links. A migration cannot, as token rows are sealed."""
    if all(link.expires_at for link in context.config.invitations.values()):
        return
    with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
        for link in context.config.invitations.values():
            if link.expires_at is None:
                update(
                    unit_of_work.cursor,
                    replace(link, expires_at=unit_of_work.now + LINK_IDLE_TIMEOUT),
                )
