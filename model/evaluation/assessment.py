"""The result of a holdout assessment. Its field names are stored and exported as JSON."""

from dataclasses import dataclass

from model.evaluation.estimate import Estimate


@dataclass(frozen=True)
class ErrorRates:
    """Rates from 0 to 1, of attempts decided independently. None if there were no impostors."""

    fnmr: Estimate  # genuine attempts that are uncertain or flagged
    flagged: Estimate  # genuine attempts that are flagged
    fmr: Estimate | None  # against impostors that the network was not trained on
    eer: Estimate | None  # against the same impostors
    insider_fmr: Estimate | None  # against other enrolled users
    genuine_attempts: int
    stranger_attempts: int


@dataclass(frozen=True)
class PersonAssessment:
    """One user's error rates, and whether they need attention."""

    person: str
    repetitions: int
    rates: ErrorRates | None  # None until the user has finished enrolling
    poorly_protected: bool
    cause: str  # the causes and remedies, without names; empty unless `poorly_protected`


@dataclass(frozen=True)
class Assessment:
    """Error rates on a deployment's own enrolment."""

    false_match_rate: float  # the target FMR
    overall: ErrorRates  # the mean over users
    people: tuple[PersonAssessment, ...]  # in order of first enrolment
    strangers: int  # the number of users that were held out of a training as impostors
    notes: tuple[str, ...]  # limits of this measurement, as sentences for display

    def estimate_false_flags(self, login_count: float) -> Estimate:
        """Return the expected number of flags on `login_count` genuine logins."""
        return self.overall.flagged.scale(login_count)
