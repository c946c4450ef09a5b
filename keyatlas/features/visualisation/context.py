"""The in-memory state of the visualisation feature."""

import threading

from keyatlas.core.context import cached_state
from keyatlas.core.jobs.runner import JobRunner
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.training.context import TrainingContext
lazy from keyatlas.features.visualisation.live.atlas_cache import AtlasCache
lazy from keyatlas.features.visualisation.live.recent_logins import RecentLoginCache
lazy from keyatlas.features.visualisation.map.outline_cache import OutlineCache

MAX_CACHED_MAP_VIEWS = 12
MAX_CACHED_PROJECTIONS = 24
# One for each panel of the Explore page.
MAX_PROJECTION_WORKERS = 2
# The page polls twice a second. A projection that is no longer polled is cancelled.
PROJECTION_IDLE_TIMEOUT_S = 8.0


class VisualisationContext(ReviewContext, TrainingContext):
    """The context that visualisation operations take."""

    @cached_state
    def outlines(self) -> OutlineCache:
        """The users' outlines under the current model."""
        return OutlineCache(self)

    @cached_state
    def atlases(self) -> AtlasCache:
        """The outlines in the form that the pages receive."""
        return AtlasCache(self, self.outlines)

    @cached_state
    def recent_logins(self) -> RecentLoginCache:
        """The latest logins and the last day's verdict counts."""
        return RecentLoginCache(self)

    @cached_state
    def map_jobs(self) -> JobRunner:
        """The close-up and background layer jobs, which run one at a time, and their results."""
        return JobRunner(self.closing, max_workers=1, max_jobs=MAX_CACHED_MAP_VIEWS, daemon=False)

    @cached_state
    def projection_jobs(self) -> JobRunner:
        """The Explore page's projection jobs and their results."""
        return JobRunner(
            self.closing,
            max_workers=MAX_PROJECTION_WORKERS,
            max_jobs=MAX_CACHED_PROJECTIONS,
            abandon_after_s=PROJECTION_IDLE_TIMEOUT_S,
        )

    @cached_state
    def projection_lock(self) -> threading.Lock:
        """Serialises in-process projections, each of which holds O(n²) distance matrices."""
        return threading.Lock()
