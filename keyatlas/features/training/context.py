"""The in-memory state of the training feature."""

from keyatlas.core.jobs.runner import JobStatus
from keyatlas.features.enrolment.context import EnrolmentContext

TRAINING_JOB_KEY = "training"


class TrainingContext(EnrolmentContext):
    """The context that training operations take."""

    def get_training_status(self) -> JobStatus:
        """Return the status of the latest training subprocess, whatever started it."""
        return self.jobs.get_status(TRAINING_JOB_KEY)
