"""The results of training and assessment operations."""

from dataclasses import dataclass
from datetime import datetime

from model.evaluation.assessment import Assessment


@dataclass(frozen=True)
class ModelSummary:
    """One model version, for display."""

    number: int
    state: str
    created_at: datetime
    people: int
    attempts: int
    note: str  # the regression gate's summary; empty if the gate did not run
    can_roll_back_to: bool


@dataclass(frozen=True)
class AssessmentReport:
    """A stored assessment, with the current names and login rate."""

    made_at: datetime
    assessment: Assessment
    names: dict[str, str]  # by user id
    logins_per_week: float | None  # None until the logins span a day
    simulated: bool
    outdated: str  # a sentence on what has changed since `made_at`; empty if nothing has

    @property
    def source(self) -> str:
        """The description of the data, for the report's header."""
        return "a demo's simulated enrolment" if self.simulated else "this home's enrolment"
