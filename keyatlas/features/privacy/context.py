"""The in-memory state of the privacy feature."""

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.rate_limit import create_rate_limiter
from keyatlas.features.auth.context import AuthContext
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.training.context import TrainingContext
from store.identities import Erasure


class PrivacyContext(ReviewContext, TrainingContext, AuthContext):
    """The context that privacy operations take."""

    def __init__(self, data_directory: DataDirectory, *, serving: bool = False) -> None:
        super().__init__(data_directory, serving=serving)
        self.own_export_limiter = create_rate_limiter(self.database, "own export")
        # The erasures for which this process has already rewritten the database.
        self.rewritten_erasures: set[Erasure] = set()
