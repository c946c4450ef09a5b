"""The functions that run in the worker subprocess, which has no access to the database."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from keyatlas.core.errors import ConflictError
from keyatlas.features.verification.model_files import ModelFiles, save_model
from model.enrolment import Enrolment
from model.progress import Progress
from model.projections.trails import TrailRecorder
from model.verdict import Thresholds
lazy from model.evaluation.assessment import Assessment
lazy from model.evaluation.errors import InsufficientDataError
lazy from model.evaluation.gate import check_candidate
lazy from model.evaluation.holdout import assess_holdout
lazy from model.evaluation.options import EvaluationOptions
lazy from model.training import TrainingSettings, train

TRAILS_FILE = "trails.json"


@dataclass(frozen=True)
class GateInput:
    """The recent logins and thresholds that the regression gate compares two models on."""

    logins: Enrolment
    thresholds: Thresholds


@dataclass(frozen=True)
class TrainingJob:
    """The arguments of `train_model`. The gate runs if `previous` and `gate_input` are set."""

    enrolment: Enrolment
    seed: int
    effort: float
    previous: ModelFiles | None
    gate_input: GateInput | None
    output_directory: Path


@dataclass(frozen=True)
class TrainingResult:
    """The digest of the saved model, and the gate's decision and summary."""

    files_digest: str
    passed: bool
    note: str


def train_model(job: TrainingJob, progress: Progress) -> TrainingResult:
    """Train a model, save it in `job.output_directory`, and run the regression gate."""
    previous = job.previous.load() if job.previous else None
    settings = TrainingSettings(seed=job.seed, effort=job.effort)
    recorder = TrailRecorder(job.enrolment, job.seed)
    model = train(
        job.enrolment, settings, previous=previous, progress=progress, watch=recorder.record_step
    )
    trails = json.dumps(asdict(recorder.build_trails(model))).encode()
    files_digest = save_model(model, job.output_directory, extra_files={TRAILS_FILE: trails})
    if previous is None or job.gate_input is None:
        return TrainingResult(files_digest, passed=True, note="")

    gate = check_candidate(
        previous, model, job.enrolment, job.gate_input.logins, job.gate_input.thresholds
    )
    return TrainingResult(files_digest, gate.passed, gate.summary)


def assess_enrolment(
    enrolment: Enrolment, false_match_rate: float, effort: float, progress: Progress
) -> Assessment:
    """Return a holdout assessment. Raise `ConflictError` if nobody has finished enrolling."""
    options = EvaluationOptions(false_match_rate=false_match_rate, effort=effort)
    try:
        return assess_holdout(enrolment, options, progress)
    except InsufficientDataError as error:
        raise ConflictError(str(error)) from error
