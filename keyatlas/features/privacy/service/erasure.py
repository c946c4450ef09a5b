"""Erasure of a user: their rows immediately, then every model that was trained on them.

Each step is idempotent and the `erasures` table lists the unfinished ones, so an erasure resumes
after a crash at any point.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.formatting import format_count
from keyatlas.core.identifiers import generate_id
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.ledger import (
    append_to_ledger,
    format_redaction_entry,
    format_withdrawal_entry,
    get_erased_ids,
    get_legal_holds,
    get_redacted_mention_ids,
    get_withdrawn_ids,
    read_ledger,
    record_legal_hold,
)
from keyatlas.core.names import normalise_name
from keyatlas.core.permissions import ADMINS, SERVER_ACTOR, STAFF, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.mentions import Mention, MentionSearch, list_redactable_ids
from keyatlas.features.privacy.withdrawal_ledger import reapply_withdrawal_steps
from keyatlas.features.training.service.models import (
    delete_models,
    is_trained_on_any,
    load_trainable_enrolment,
    retrain_model,
)
from keyatlas.features.verification.service.rederivation import attest_decisions
from model.progress import Progress, ignore_progress
from store import identities, models, tokens
from store.audit.chain import AuditKind
from store.directory_entries import find_user_entry
from store.erasure import deletion, partial_erasure
from store.erasure.deletion import UserRecordCounts
from store.identities import Consent, Erasure, User
from store.rows import insert, update
lazy from capture.agent.storage import delete_spooled_attempts
lazy from keyatlas.features.training.service.assessment import remove_erased_users_from_assessment

_TASK = "erasure"


@dataclass(frozen=True)
class ErasurePreview:
    """What an erasure would delete, and the possible mentions that it could redact."""

    name: str
    aliases: tuple[str, ...]
    record_counts: UserRecordCounts
    model_numbers: tuple[int, ...]
    mentions: tuple[Mention, ...]
    legal_hold: bool

    def describe_deletions(self) -> list[str]:
        """Return one sentence for each kind of data that the erasure would delete."""
        counts = self.record_counts
        lines = [
            f"Their name{' and aliases' * bool(self.aliases)}, profile and invitation.",
            f"{format_count(counts.enrolment_attempts, 'enrolment attempt')} and "
            f"{format_count(counts.login_attempts, 'login')}.",
            f"The content of {format_count(counts.audit_records, 'audit record')} about them.",
        ]
        if self.model_numbers:
            numbers = ", ".join(map(str, self.model_numbers))
            lines.append(f"The models trained on them ({numbers}), once a replacement is in force.")
        return lines


@operation(ADMINS)
def preview_erasure(context: PrivacyContext, actor: Actor, name: str) -> ErasurePreview:
    """Return what erasing the user `name` would delete. Nothing is modified."""
    config = context.config
    user = config.get_user(name)
    with context.database.read() as cursor:
        record_counts = deletion.count_user_records(cursor, user.id)
        affected_models = [
            version
            for version in models.list_model_versions(cursor)
            if version.is_on_disk and user.id in version.trained_on
        ]
        mentions = MentionSearch(cursor, config, user.id).mentions
    return ErasurePreview(
        name=config.names[user.id],
        aliases=config.aliases.get(user.id, ()),
        record_counts=record_counts,
        model_numbers=tuple(version.number for version in affected_models),
        mentions=mentions,
        legal_hold=user.legal_hold,
    )


@dataclass(frozen=True)
class DataSubject:
    name: str
    legal_hold: bool


@operation(STAFF)
def list_data_subjects(context: PrivacyContext, actor: Actor) -> list[DataSubject]:
    """Return every user with stored data, sorted by name."""
    config = context.config
    subjects = [
        DataSubject(config.names[user.id], user.legal_hold) for user in config.users.values()
    ]
    return sorted(subjects, key=lambda subject: normalise_name(subject.name))


@operation(ADMINS)
def set_legal_hold(context: PrivacyContext, actor: Actor, name: str, *, held: bool = True) -> None:
    """Place or lift a legal hold, which blocks the user's erasure and expiry."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        record_legal_hold(context.data_directory, user.id, held=held)
        apply_legal_hold(unit_of_work, user, held=held)


def apply_legal_hold(unit_of_work: UnitOfWork, user: User, *, held: bool) -> None:
    """Update and audit the user's legal hold, without writing to the ledger."""
    update(unit_of_work.cursor, replace(user, legal_hold=held))
    unit_of_work.add_audit_event(
        AuditKind.USER, user.id, action="legal hold " + ("placed" if held else "lifted")
    )


def _record_unlisted_legal_holds(context: PrivacyContext) -> None:
    """Add to the ledger the holds that it lacks, such as those placed in format 1."""
    listed_holds = get_legal_holds(read_ledger(context.data_directory))
    for user in context.config.users.values():
        if user.legal_hold and not listed_holds.get(user.id):
            record_legal_hold(context.data_directory, user.id, held=True)


@operation(ADMINS)
def erase_user(
    context: PrivacyContext, actor: Actor, name: str, *, redact: Collection[str] = ()
) -> str:
    """Delete the user's rows and return their id. `finish_erasures` completes the erasure.

    `redact` holds the ids of the preview's mentions to redact. No other mention changes.
    """
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if user.legal_hold:
            raise ConflictError(
                f"{name!r} is on legal hold, so nothing was erased. Lift the hold on the Privacy "
                "page, or with `keyatlas user hold NAME --lift`."
            )
        search = MentionSearch(unit_of_work.cursor, context.config, user.id)
        _check_redactable(search.mentions, redact)
        _erase_and_redact(context, unit_of_work, user, search, set(redact))
    return user.id


@operation(ADMINS)
def finish_erasures(
    context: PrivacyContext, actor: Actor, *, progress: Progress = ignore_progress
) -> list[str]:
    """Complete all unfinished erasures, and return the ids of their users.

    This rewrites the database, retrains, and deletes the models that were trained on those users.
    """
    if not _list_unfinished_erasures(context):
        return []
    with context.training_lock:
        pending = {erasure.id: erasure for erasure in _list_unfinished_erasures(context)}
        if pending:
            context.jobs.run(_TASK, partial(_complete_erasures, context, actor, pending), progress)
    return list(pending)


@operation(STAFF)
def get_erasure_progress(context: PrivacyContext, actor: Actor) -> JobStatus:
    """Return the status of the erasure job, which includes waiting for the training lock."""
    state = context.jobs.get_status(_TASK)
    if _list_unfinished_erasures(context) and state.stage is None and state.failure is None:
        return JobStatus("Waiting for other work to end")
    return state


def erase_all_but_name(context: PrivacyContext, unit_of_work: UnitOfWork, user: User) -> User:
    """Erase a withdrawn user within `unit_of_work`, and return the user row that replaces them.

    Their names and invitation links move to a new id, because the ledger keeps an erased id erased
    in every restored backup.
    """
    is_pending = user.consent == Consent.WITHDRAWAL_PENDING
    successor = User(
        generate_id(),
        unit_of_work.now,
        Consent.WITHDRAWAL_PENDING if is_pending else Consent.DECLINED,
        suspended=user.suspended,
        legal_hold=user.legal_hold,
        withdrawn_at=user.withdrawn_at,
    )
    names = [
        each for each in identities.load_names(unit_of_work.cursor) if each.owner_id == user.id
    ]
    links = [each for each in tokens.load_tokens(unit_of_work.cursor) if each.owner_id == user.id]
    directory_entry = find_user_entry(unit_of_work.cursor, user.id)
    entry = format_withdrawal_entry(user.id, successor.id)
    _record_erasure(unit_of_work, user, _delete_rows(context, unit_of_work, user, entry))
    insert(unit_of_work.cursor, [successor])
    insert(unit_of_work.cursor, [replace(name, owner_id=successor.id) for name in names])
    insert(unit_of_work.cursor, [replace(link, owner_id=successor.id) for link in links])
    if directory_entry:
        insert(unit_of_work.cursor, [replace(directory_entry, user_id=successor.id)])
    return successor


def erase_all_but_cases(
    context: PrivacyContext, unit_of_work: UnitOfWork, user: User, case_seqs: list[int]
) -> None:
    """Erase a withdrawn user's data except the cases `case_seqs`. The user keeps their id."""
    counts_before = deletion.count_user_records(unit_of_work.cursor, user.id)
    delete_spooled_attempts(context.data_directory.path, _get_user_names(context.config, user))
    partial_erasure.delete_all_but_cases(unit_of_work.cursor, user.id, case_seqs)
    counts_after = deletion.count_user_records(unit_of_work.cursor, user.id)
    insert(unit_of_work.cursor, [Erasure(user.id, unit_of_work.now)])
    unit_of_work.changed_user_ids.add(user.id)
    details = {
        "enrolment_attempts": counts_before.enrolment_attempts - counts_after.enrolment_attempts,
        "login_attempts": counts_before.login_attempts - counts_after.login_attempts,
        "cases_retained": len(case_seqs),
    }
    _record_erasure(unit_of_work, user, details)


def apply_ledger(context: PrivacyContext) -> None:
    """Reconcile the database with the ledger. Call this after opening a data directory.

    Erasures and withdrawals that the database lacks, as after a restore, are repeated.
    """
    _record_unlisted_legal_holds(context)
    reapply_withdrawal_steps(context)
    ledger = read_ledger(context.data_directory)
    for user_id in get_erased_ids(ledger) & set(context.config.users):
        with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
            search = MentionSearch(unit_of_work.cursor, context.config, user_id)
            mention_ids = get_redacted_mention_ids(ledger, user_id)
            mention_ids.intersection_update(list_redactable_ids(search.mentions))
            _erase_and_redact(
                context, unit_of_work, context.config.users[user_id], search, mention_ids
            )
    for user_id in get_withdrawn_ids(ledger) & set(context.config.users):
        with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
            successor = erase_all_but_name(context, unit_of_work, context.config.users[user_id])
            unit_of_work.add_audit_event(AuditKind.CONSENT, successor.id, action="withdrawn")


def _check_redactable(mentions: Collection[Mention], mention_ids: Collection[str]) -> None:
    mentions_by_id = {mention.id: mention for mention in mentions}
    for mention_id in mention_ids:
        if mention_id not in mentions_by_id:
            raise InvalidInputError(
                f"The preview lists no mention {mention_id!r}, so nothing was erased."
            )
        if protection := mentions_by_id[mention_id].protection:
            raise ConflictError(
                f"Mention {mention_id} cannot be redacted, so nothing was erased. {protection}"
            )


def _erase_and_redact(
    context: PrivacyContext,
    unit_of_work: UnitOfWork,
    user: User,
    search: MentionSearch,
    mention_ids: set[str],
) -> None:
    """Erase the user, and redact the mentions in `mention_ids`, all of which are redactable."""
    entries = [format_redaction_entry(user.id, each) for each in sorted(mention_ids)]
    deleted_counts = _delete_rows(context, unit_of_work, user, *entries, user.id)
    replacements, account_ids = search.redact(mention_ids)
    redacted_count = sum(mention.id in mention_ids for mention in search.mentions)
    details = {
        "accounts": account_ids,
        "redacted": replacements,
        "mentions_redacted": redacted_count,
        "mentions_kept": len(search.mentions) - redacted_count,
    }
    _record_erasure(unit_of_work, user, deleted_counts | details)


def _delete_rows(
    context: PrivacyContext, unit_of_work: UnitOfWork, user: User, *ledger_entries: str
) -> dict[str, Any]:
    record_counts = deletion.count_user_records(unit_of_work.cursor, user.id)
    # Ledger and spool files precede the rows: after a crash, a retry needs the name to find them.
    append_to_ledger(context.data_directory, ledger_entries)
    delete_spooled_attempts(context.data_directory.path, _get_user_names(context.config, user))
    deletion.delete_user(unit_of_work.cursor, user.id)
    insert(unit_of_work.cursor, [Erasure(user.id, unit_of_work.now)])
    unit_of_work.changed_user_ids.add(user.id)
    return {
        "enrolment_attempts": record_counts.enrolment_attempts,
        "login_attempts": record_counts.login_attempts,
    }


def _record_erasure(unit_of_work: UnitOfWork, user: User, details: dict[str, Any]) -> None:
    unit_of_work.add_audit_event(
        AuditKind.ERASURE, user.id, action="rows deleted", enrolled_at=user.created_at, **details
    )


def _get_user_names(config: ConfigSnapshot, user: User) -> tuple[str, ...]:
    return (config.names[user.id], *config.aliases.get(user.id, ()))


def _list_unfinished_erasures(context: PrivacyContext) -> list[Erasure]:
    return [erasure for erasure in context.config.tables.erasures if not erasure.finished_at]


def _complete_erasures(
    context: PrivacyContext, actor: Actor, pending: dict[str, Erasure], progress: Progress
) -> None:
    remove_erased_users_from_assessment(context)
    # Rewrite before retraining, so that failed training cannot leave deleted rows on disk.
    if not context.rewritten_erasures.issuperset(pending.values()):
        progress("Rewriting the database", 0.0)
        with context.maintenance_lock:
            context.database.purge_deleted(context.data_directory.scratch)
        context.rewritten_erasures.update(pending.values())
    _replace_current_model(context, actor, set(pending), progress)
    versions = context.config.tables.models
    if model_ids := {
        version.id
        for version in versions
        if version.is_on_disk and is_trained_on_any(version, pending)
    }:
        attest_decisions(context, actor, progress)
        delete_models(context, actor, model_ids, "erasure")
    with context.begin_unit_of_work(actor) as unit_of_work:
        # A release of retained cases may have superseded a pending erasure concurrently.
        for erasure in filter(context.config.tables.erasures.__contains__, pending.values()):
            update(unit_of_work.cursor, replace(erasure, finished_at=unit_of_work.now))
            unit_of_work.add_audit_event(AuditKind.ERASURE, erasure.id, action="finished")


def _replace_current_model(
    context: PrivacyContext, actor: Actor, user_ids: set[str], progress: Progress
) -> None:
    current = context.config.model
    if current is None or not is_trained_on_any(current, user_ids):
        return
    if len(load_trainable_enrolment(context).person):
        retrain_model(context, actor, progress=progress)
        return
    with context.begin_unit_of_work(actor) as unit_of_work:
        models.retire_current_model(unit_of_work.cursor)
        unit_of_work.add_audit_event(
            AuditKind.MODEL, current.id, action="retired, as nobody is left to train on"
        )
