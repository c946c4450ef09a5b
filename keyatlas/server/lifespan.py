"""The services that run for as long as the server answers requests."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from keyatlas.application import Application
from keyatlas.core.errors import UnavailableError
from keyatlas.core.http.server_context import ServerContext, register_server_context
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.features.audit.uptime import record_uptime
from keyatlas.features.auth.service.accounts import create_first_account_link
from keyatlas.server.rpc import start_rpc_server
from keyatlas.server.scheduler import Scheduler
from keyatlas.server.tuning import configure_for_low_latency

logger = logging.getLogger(__name__)


@contextmanager
def run_services(server: ServerContext) -> Iterator[None]:
    """Run RPC, the uptime record and the scheduler during the block, and register `server`."""
    context = server.get_context(Application)
    # Before any write, while the latest audit record still predates this start.
    context.clock_monitor.record_jumps()
    with start_rpc_server(context, server.listen_config.url), record_uptime(context):
        configure_for_low_latency()
        _load_current_model(context)
        if context.cluster:
            _ = context.login_queue  # its imports would delay the first login
        Scheduler(context).start()
        with register_server_context(server):
            yield


def create_startup_message(server: ServerContext) -> str:
    """Return the server's URL, with a new one-time link if there is no account yet."""
    lines = [f"keyatlas is at {server.url}"]
    if link := create_first_account_link(server.context, SERVER_ACTOR):
        lines.append(f"Open this one-time link to make the first account: {server.url}{link}")
    return "\n".join(lines)


def _load_current_model(context: Application) -> None:
    try:
        if context.config.password:
            cache = context.get_scoring_cache()
            # A state that a login had to build would hold the write lock of every server.
            if context.cluster:
                context.preload_user_states(cache, list(context.config.users))
    except UnavailableError as error:
        logger.error("Logins will be unscored. %s", error)
