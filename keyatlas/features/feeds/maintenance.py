"""The periodic job of the feeds feature."""

from keyatlas.features.feeds.context import FeedsContext


def run_feed_maintenance(context: FeedsContext) -> None:
    """Record a checkpoint if one is due, and start missing delivery threads.

    The server calls this about once a second. It sends nothing, so no receiver can block it.
    """
    context.checkpoint_timer.record_if_due()
    context.delivery_pool.start_missing()
