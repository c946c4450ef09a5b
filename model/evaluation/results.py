"""The result of evaluating a data set. Its field names are exported as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass

from model.evaluation.estimate import Estimate
from model.evaluation.options import EvaluationOptions
from model.evaluation.paper_results import Reproduction

KEYATLAS_METHOD = "keyatlas"


@dataclass(frozen=True)
class DatasetSummary:
    """The size of the data set."""

    people: int
    attempts: int
    key_count: int
    users: int  # people who enrolled in at least one fold
    folds: int  # the number that ran; fewer than requested if there are few people


@dataclass(frozen=True)
class DetCurve:
    """The FNMR at each FMR, by ascending FMR."""

    fmr: tuple[float, ...]
    fnmr: tuple[float, ...]


@dataclass(frozen=True)
class MethodResult:
    """One detector's results with frozen profiles, on the trials that all of them share."""

    name: str
    figures: Mapping[str, Estimate]
    excess: Estimate  # its `eer_practised` minus that of keyatlas, paired by user
    det: DetCurve  # against practised impostors: the mean of the per-user curves


@dataclass(frozen=True)
class UserMetrics:
    """One user's metrics by name, averaged over folds."""

    person: str
    figures: Mapping[str, float]


@dataclass(frozen=True)
class TrendPoint:
    """The EER at one enrolment size or sitting."""

    at: int  # the enrolment size, or the number of the sitting
    people: int
    eer: Estimate


@dataclass(frozen=True)
class UnmeasuredMetric:
    """A part of the evaluation that is absent, and the reason, as text for display."""

    what: str
    why: str


@dataclass(frozen=True)
class Evaluation:
    """All results. `unmeasured` explains each metric that is absent from `figures`."""

    options: EvaluationOptions
    data: DatasetSummary
    figures: Mapping[str, Estimate]
    det: Mapping[str, DetCurve]  # by kind of impostor, with one threshold for all users
    users: tuple[UserMetrics, ...]  # worst first, by `eer_practised`
    by_enrolment_size: Mapping[str, tuple[TrendPoint, ...]]  # series "first" and "latest"
    by_sitting: Mapping[str, tuple[TrendPoint, ...]]  # for "frozen" and "adaptive" profiles
    baselines: tuple[MethodResult, ...]  # keyatlas first
    encodings: tuple[MethodResult, ...]  # keyatlas first
    unmeasured: tuple[UnmeasuredMetric, ...]
    paper: Reproduction | None = None  # on request
