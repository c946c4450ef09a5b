"""The in-memory state of the enrolment feature."""

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.enrolment.count_cache import EnrolmentCountCache
from keyatlas.features.enrolment.guard import EnrolmentGuard
from keyatlas.features.enrolment.repetitions import RepetitionCache
from keyatlas.features.verification.context import VerificationContext


class EnrolmentContext(VerificationContext):
    """The context that enrolment operations take.

    `import_lock` serialises imports, and is acquired before the database write lock.
    """

    def __init__(self, data_directory: DataDirectory, *, serving: bool = False) -> None:
        super().__init__(data_directory, serving=serving)
        self.repetition_cache = RepetitionCache(self)
        self.enrolment_counts = EnrolmentCountCache(self)
        self.enrolment_guard = EnrolmentGuard(self)
        self.import_lock = self.database.create_lock("import")

    def _on_commit(self, unit_of_work: UnitOfWork) -> None:
        super()._on_commit(unit_of_work)
        self.repetition_cache.invalidate(unit_of_work.changed_user_ids)
