"""The in-memory state of the feeds feature."""

from keyatlas.core.context import cached_state
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.review.context import ReviewContext
lazy from keyatlas.features.feeds.checkpoints import CheckpointTimer
lazy from keyatlas.features.feeds.delivery import DeliveryPool


class FeedsContext(ReviewContext, EnrolmentContext):
    """The context that feeds operations take."""

    @cached_state
    def checkpoint_timer(self) -> CheckpointTimer:
        """The timer that records the audit chain's head."""
        return CheckpointTimer(self.database)

    @cached_state
    def delivery_pool(self) -> DeliveryPool:
        """The delivery threads, one for each unpaused destination."""
        return DeliveryPool(self)
