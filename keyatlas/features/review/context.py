"""The in-memory state of the review feature."""

from collections.abc import Iterator
from contextlib import contextmanager

from keyatlas.core.context import cached_state
from keyatlas.features.verification.context import VerificationContext
lazy from keyatlas.features.review.case_consumer import CaseConsumer


class ReviewContext(VerificationContext):
    """The context that review operations take."""

    @cached_state
    def _case_consumer(self) -> CaseConsumer:
        return CaseConsumer(self)

    @contextmanager
    def lock_cases(self) -> Iterator[None]:
        """Bring the cases up to date, and keep any from opening or growing until the block ends."""
        with self._case_consumer.lock:
            self._case_consumer.consume_pending()
            yield

    def update_cases(self) -> None:
        """Bring the cases up to date. Reads nothing unless a session is new or abandoned."""
        with self.lock_cases():
            pass
