"""The key that invalidates the visualisation caches."""

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext


def compute_cache_key(context: AppContext) -> int:
    """Return a key that changes with the model, the users, their names or the retention period.

    It also changes every hour, so that expired attempts leave the caches.
    """
    config = context.config
    model_id = config.model and config.model.id
    hour = get_utc_now().strftime("%F %H")
    return hash((model_id, config.users_hash, config.settings.retention_days, hour))
