"""Operations that assess accuracy on the deployment's own enrolment."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.features.training.jobs import assess_enrolment
from keyatlas.features.training.schemas import AssessmentReport
from keyatlas.features.training.service.models import load_enrolment
from model.evaluation.assessment import Assessment
from model.progress import Progress, ignore_progress
from store import attempts
from store.audit.chain import AuditKind
lazy from keyatlas.features.training.report.rendering import render_report

LOGIN_RATE_WINDOW = timedelta(days=28)
WEEK = timedelta(days=7)
DAY = timedelta(days=1)
_JOB_KEY = "assessment"


@dataclass(frozen=True)
class _StoredAssessment:
    """The content of the assessment file. The field names are its format."""

    made_at: datetime
    assessment: Assessment
    precedes_erasure: bool = False


@operation(ADMINS)
def assess_deployment(
    context: AppContext, actor: Actor, *, progress: Progress = ignore_progress
) -> AssessmentReport:
    """Run a holdout assessment, store it and return it. The current model is not changed."""
    with context.training_lock:
        enrolment = load_enrolment(context)
        if not len(enrolment.person):
            raise ConflictError(
                "Nobody is enrolled in this data directory. Enrol people, or evaluate a file."
            )
        assessment = run_in_subprocess(
            assess_enrolment,
            enrolment,
            context.config.thresholds.false_match_rate,
            context.config.settings.training_effort,
            progress=progress,
            background=context.serving,
            cancelled=context.closing,
        )
        stored = _StoredAssessment(get_utc_now(), assessment)
        _write_assessment(context, stored)
        with context.begin_unit_of_work(actor) as unit_of_work:
            unit_of_work.add_audit_event(AuditKind.MODEL, action="accuracy assessed")
    return _build_report(context, stored)


@operation(ADMINS)
def start_assessment(context: AppContext, actor: Actor) -> None:
    """Run `assess_deployment` in the background, unless it is in progress."""

    # Returns nothing: a job's result outlives an erasure, and the report holds names.
    def assess(progress: Progress) -> None:
        assess_deployment(context, actor, progress=progress)

    context.jobs.start(_JOB_KEY, assess)


@operation(STAFF)
def get_assessment_status(context: AppContext, actor: Actor) -> JobStatus:
    """Return the status of the job that `start_assessment` started."""
    return context.jobs.get_status(_JOB_KEY)


@operation(STAFF)
def get_latest_assessment(context: AppContext, actor: Actor) -> AssessmentReport | None:
    """Return the stored assessment, or None if there is none."""
    stored = _read_assessment(context)
    return _build_report(context, stored) if stored else None


@operation(STAFF)
def export_assessment(context: AppContext, actor: Actor) -> str:
    """Return the latest assessment as a self-contained HTML page, and audit the export."""
    if (report := get_latest_assessment(context, actor)) is None:
        raise NotFoundError("Accuracy has not been measured yet.")
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        unit_of_work.add_audit_event(AuditKind.EXPORT, what="accuracy report")
    return render_report(
        report.assessment,
        source=report.source,
        simulated=report.simulated,
        names=report.names,
        logins_per_week=report.logins_per_week,
    )


def remove_erased_users_from_assessment(context: AppContext) -> None:
    """Delete erased users' own figures from the stored assessment, and mark it as out of date."""
    if stored := _read_assessment(context):
        assessment = _filter_erased_users(stored.assessment, context.config)
        _write_assessment(
            context, _StoredAssessment(stored.made_at, assessment, precedes_erasure=True)
        )
    else:
        context.data_directory.assessment_file.unlink(missing_ok=True)


def _read_assessment(context: AppContext) -> _StoredAssessment | None:
    try:
        return TypeAdapter(_StoredAssessment).validate_json(
            context.data_directory.assessment_file.read_bytes()
        )
    except FileNotFoundError, ValidationError:
        return None


def _write_assessment(context: AppContext, stored: _StoredAssessment) -> None:
    temporary_file = context.data_directory.scratch / context.data_directory.assessment_file.name
    temporary_file.write_bytes(TypeAdapter(_StoredAssessment).dump_json(stored))
    temporary_file.replace(context.data_directory.assessment_file)


def _filter_erased_users(assessment: Assessment, config: ConfigSnapshot) -> Assessment:
    people = tuple(user for user in assessment.people if user.person in config.users)
    return replace(assessment, people=people)


def _build_report(context: AppContext, stored: _StoredAssessment) -> AssessmentReport:
    config, scoreboard = context.config, context.demo.get_scoreboard()
    assessment = _filter_erased_users(stored.assessment, config)
    with context.database.read() as cursor:
        login_count, first_login_at = attempts.count_scored_logins_since(
            cursor, get_utc_now() - LOGIN_RATE_WINDOW
        )
    observed_period = get_utc_now() - first_login_at if first_login_at else timedelta()
    return AssessmentReport(
        made_at=stored.made_at,
        assessment=assessment,
        names={user.person: config.names[user.person] for user in assessment.people},
        logins_per_week=login_count * (WEEK / observed_period) if observed_period >= DAY else None,
        simulated=bool(scoreboard and scoreboard.simulated),
        outdated=_describe_change(stored, config),
    )


def _describe_change(stored: _StoredAssessment, config: ConfigSnapshot) -> str:
    if config.password and config.password.created_at > stored.made_at:
        return "The fixed password has changed."
    if config.thresholds.false_match_rate != stored.assessment.false_match_rate:
        return "The false match rate has changed."
    if stored.precedes_erasure or any(
        not erasure.finished_at for erasure in config.tables.erasures
    ):
        return "Someone's data has been erased."
    assessed_ids = {user.person for user in stored.assessment.people}
    if config.model and not assessed_ids.issuperset(config.model.trained_on):
        return "More people have enrolled."
    return ""
