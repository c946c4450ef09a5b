"""Operations on model versions: training, listing, rollback and deletion."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext, acquire_training_lock
from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.features.training.context import TRAINING_JOB_KEY, TrainingContext
from keyatlas.features.training.jobs import GateInput, TrainingJob, TrainingResult, train_model
from keyatlas.features.training.schemas import ModelSummary
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.model_files import ModelFiles
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.progress import Progress, ignore_progress
from model.verdict import Verdict, compute_thresholds
from store import attempts, models, profile_log
from store.audit.chain import AuditKind
from store.models import ModelState, ModelVersion
from store.rows import insert, update

MAX_GATE_LOGINS = 5000
_REQUEST_JOB_KEY = "retraining"


@operation(ADMINS)
def retrain_model(
    context: TrainingContext,
    actor: Actor,
    *,
    seed: int = 0,
    only_if_as_good: bool = False,
    progress: Progress = ignore_progress,
) -> ModelSummary:
    """Train a model on all enrolled users, make it current, and return its summary.

    The current model scores logins until then. With `only_if_as_good`, a model that fails the
    regression gate is recorded as refused instead.
    """
    with context.training_lock:
        enrolment = load_trainable_enrolment(context)
        if not len(enrolment.person):
            raise ConflictError(
                f"Nobody has the {MIN_ENROLMENT_ATTEMPTS} enrolment attempts that training needs. "
                "Import a file with `keyatlas import`, or invite someone."
            )
        model_id, current = generate_id(), context.config.model
        previous = ModelFiles.from_version(context.data_directory, current) if current else None
        job = TrainingJob(
            enrolment=enrolment,
            seed=seed,
            effort=context.config.settings.training_effort,
            previous=previous if previous and previous.is_intact else None,
            gate_input=_load_gate_input(context) if only_if_as_good else None,
            output_directory=context.data_directory.models / model_id,
        )
        try:
            result = _run_training(context, job, progress)
            return _summarise_version(_register_model(context, actor, model_id, enrolment, result))
        finally:
            context.remove_orphaned_model_files()


@operation(ADMINS)
def start_retraining(
    context: TrainingContext, actor: Actor, *, only_if_as_good: bool = True
) -> None:
    """Run `retrain_model` in the background, unless a requested run is in progress."""
    context.jobs.start(
        _REQUEST_JOB_KEY,
        lambda job: retrain_model(context, actor, only_if_as_good=only_if_as_good, progress=job),
    )


@operation(STAFF)
def get_retraining_status(context: TrainingContext, actor: Actor) -> JobStatus:
    """Return the status of any training. Only `start_retraining` gives a `ModelSummary` result."""
    latest, requested = context.get_training_status(), context.jobs.get_status(_REQUEST_JOB_KEY)
    if latest.stage is not None or (latest.failure and requested.stage is None):
        return latest
    return requested


@operation(STAFF)
def list_models(context: TrainingContext, actor: Actor) -> list[ModelSummary]:
    """Return all model versions, newest first."""
    config = context.config
    target_ids = {version.id for version in _list_rollback_targets(config)}
    return [
        _summarise_version(version, version.id in target_ids)
        for version in reversed(config.tables.models)
    ]


@operation(ADMINS)
def roll_back_model(
    context: TrainingContext, actor: Actor, number: int | None = None
) -> ModelSummary:
    """Make model `number` current, by default the one before the current, and return it."""
    with acquire_training_lock(context):
        config = context.config
        targets = _list_rollback_targets(config)
        if number is None:
            targets = [
                version
                for version in targets
                if not config.model or version.number < config.model.number
            ]
        else:
            targets = [version for version in targets if version.number == number]
        if not targets:
            raise NotFoundError(
                "There is no such model to go back to. `keyatlas model list` shows them."
            )
        target = replace(targets[-1], state=ModelState.CURRENT)
        if not ModelFiles.from_version(context.data_directory, target).is_intact:
            raise ConflictError(
                f"The files of model {target.number} are damaged. Nothing was changed."
            )
        context.preload_model(target)
        with context.begin_unit_of_work(actor) as unit_of_work:
            models.retire_current_model(unit_of_work.cursor)
            update(unit_of_work.cursor, target)
            unit_of_work.add_audit_event(
                AuditKind.MODEL, target.id, action="rolled back to", number=target.number
            )
    return _summarise_version(target)


def delete_models(
    context: TrainingContext, actor: Actor, ids: Container[str], why: str
) -> list[int]:
    """Delete the models in `ids`, and return the numbers of those that still had files."""
    with context.training_lock, context.maintenance_lock:
        with context.begin_unit_of_work(actor) as unit_of_work:
            versions = [
                version
                for version in models.list_model_versions(unit_of_work.cursor)
                if version.id in ids and version.is_on_disk
            ]
            for version in versions:
                update(unit_of_work.cursor, replace(version, state=ModelState.DELETED))
                unit_of_work.add_audit_event(
                    AuditKind.MODEL, version.id, action="deleted", number=version.number, why=why
                )
        context.remove_orphaned_model_files()
    return [version.number for version in versions]


def is_trained_on_any(version: ModelVersion, user_ids: Container[str]) -> bool:
    """Return whether the training data of `version` included any of `user_ids`."""
    return any(user_id in user_ids for user_id in version.trained_on)


def load_enrolment(context: AppContext, min_attempt_count: int = 0) -> Enrolment:
    """Return the enrolment, on the current password, of monitored users with enough attempts."""
    with context.database.read() as cursor:
        config = context.config
        sizes = profile_log.get_profile_sizes(cursor, config.password_version)
        user_ids = [
            user_id
            for user_id, size in sizes.items()
            if size.enrolled >= min_attempt_count
            and not get_ineligibility_reason(config.users.get(user_id))
        ]
        samples = profile_log.load_profile_samples(
            cursor, config.password_version, user_ids, enrolment_only=True
        )
    return Enrolment(samples.keys_ms, samples.user_id, samples.sitting)


def load_trainable_enrolment(context: AppContext) -> Enrolment:
    """Return the enrolment of the users who have enough attempts to be trained on."""
    return load_enrolment(context, min_attempt_count=MIN_ENROLMENT_ATTEMPTS)


def _list_rollback_targets(config: ConfigSnapshot) -> list[ModelVersion]:
    erased_ids = {erasure.id for erasure in config.tables.erasures}
    return [
        version
        for version in config.tables.models
        if version.state == ModelState.FORMER
        and version.password_version == config.password_version
        and not is_trained_on_any(version, erased_ids)
    ]


def _run_training(context: TrainingContext, job: TrainingJob, progress: Progress) -> TrainingResult:
    def run_subprocess(report_progress: Progress) -> TrainingResult:
        report_progress("Starting the trainer", 0.0)
        return run_in_subprocess(
            train_model,
            job,
            progress=report_progress,
            background=context.serving,
            cancelled=context.closing,
        )

    return context.jobs.run(TRAINING_JOB_KEY, run_subprocess, progress)


def _register_model(
    context: TrainingContext,
    actor: Actor,
    model_id: str,
    enrolment: Enrolment,
    result: TrainingResult,
) -> ModelVersion:
    version = ModelVersion(
        id=model_id,
        number=len(context.config.tables.models) + 1,
        state=ModelState.CURRENT if result.passed else ModelState.REFUSED,
        password_version=context.config.password_version,
        created_at=get_utc_now(),
        trained_on=list(enrolment.group_rows_by_person()),
        attempt_count=len(enrolment.person),
        files_digest=result.files_digest,
        note=result.note,
    )
    if result.passed:
        context.preload_model(version)
    with context.begin_unit_of_work(actor) as unit_of_work:
        if result.passed:
            models.retire_current_model(unit_of_work.cursor)
        insert(unit_of_work.cursor, [version])
        unit_of_work.add_audit_event(
            AuditKind.MODEL,
            model_id,
            action="trained and made current" if result.passed else "trained and refused",
            number=version.number,
            files_digest=version.files_digest,
            check=result.note,
        )
    return version


def _load_gate_input(context: TrainingContext) -> GateInput:
    config = context.config
    key_count = config.password.key_count if config.password else 0
    with context.database.read() as cursor:
        latest = attempts.list_latest_logins(
            cursor, MAX_GATE_LOGINS, verdicts=[Verdict.ACCEPTED, Verdict.UNCERTAIN]
        )
    complete = [
        login.attempt
        for login in reversed(latest)
        if login.attempt.is_complete(config.password_version, key_count)
    ]
    logins = Enrolment(
        np.array([attempt.keys_ms for attempt in complete], np.float64).reshape(
            len(complete), key_count, 2
        ),
        np.array([attempt.user_id for attempt in complete], np.str_),
        np.ones(len(complete), np.int64),
    )
    return GateInput(logins, compute_thresholds(config.thresholds.false_match_rate))


def _summarise_version(version: ModelVersion, can_roll_back_to: bool = False) -> ModelSummary:
    return ModelSummary(
        version.number,
        version.state,
        version.created_at,
        len(version.trained_on),
        version.attempt_count,
        version.note,
        can_roll_back_to,
    )
