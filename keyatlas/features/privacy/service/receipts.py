"""Erasure receipts: what was deleted, and which copies are out of reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from keyatlas.core.formatting import format_count
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.privacy.context import PrivacyContext
from store import identities, models
from store.audit import chain
from store.audit.chain import AuditKind, AuditRecord
from store.identities import Erasure
from store.models import ModelVersion

POSTGRES_NOTICE = (
    "- PostgreSQL's write-ahead log, replicas and backups, and free space in its files until "
    "VACUUM FULL. A stopped server keeps its copies of models until it starts."
)


@dataclass(frozen=True)
class ErasureReceipt:
    """The outcome of one erasure. It holds no name: `user_id` is the audit trail's random id."""

    user_id: str
    requested_at: datetime
    finished_at: datetime | None
    enrolment_attempts: int
    login_attempts: int
    # After a withdrawal of consent, the name stays so that the person is not asked again.
    name_kept: bool
    # Possible mentions in other records. None if the erasure did not count them.
    mentions_redacted: int | None
    mentions_kept: int | None
    cases_retained: int
    models_deleted: tuple[int, ...]
    backups: tuple[datetime, ...]
    exports: tuple[datetime, ...]
    is_on_postgres: bool

    def format_lines(self) -> list[str]:
        """Return the receipt as lines of plain text."""
        model_numbers = ", ".join(map(str, self.models_deleted)) or "none was trained on them"
        return [
            f"Erasure of user {self.user_id}, asked for {_format_time(self.requested_at)}.",
            f"Deleted {format_count(self.enrolment_attempts, 'enrolment attempt')} and "
            f"{format_count(self.login_attempts, 'login')}, with the profile."
            + (" The name is kept, as exempt." if self.name_kept else " The name is deleted."),
            *self._describe_mentions(),
            *self._describe_retained_cases(),
            f"Finished {_format_time(self.finished_at)}. Models deleted: {model_numbers}."
            if self.finished_at
            else "Not finished: the models trained on them are still being replaced.",
            "Out of reach, and for you to deal with:",
            f"- Backups made while they were enrolled: {_format_times(self.backups)}.",
            f"- Exports that may hold their data: {_format_times(self.exports)}.",
            "- Alerts and API answers already sent, files they were imported from, copies of the "
            "data directory, and undelivered attempts of agents with their own data directory.",
            *([POSTGRES_NOTICE] if self.is_on_postgres else []),
        ]

    def _describe_retained_cases(self) -> list[str]:
        if not self.cases_retained:
            return []
        return [f"Open and impostor cases retained until their release: {self.cases_retained}."]

    def _describe_mentions(self) -> list[str]:
        if self.mentions_kept is None:
            return []
        return [
            f"Possible mentions of the name in other records: {self.mentions_redacted} redacted, "
            f"{self.mentions_kept} kept."
        ]


@operation(STAFF)
def list_erasure_receipts(context: PrivacyContext, actor: Actor) -> list[ErasureReceipt]:
    """Return a receipt for each erasure, newest first."""
    with context.database.read() as cursor:
        erasures = identities.list_erasure_rows(cursor)
        if not erasures:
            return []
        kinds = (AuditKind.ERASURE, AuditKind.BACKUP, AuditKind.EXPORT)
        records = {kind: chain.list_records_by_kind(cursor, kind) for kind in kinds}
        deleted_models = [
            version for version in models.list_model_versions(cursor) if not version.is_on_disk
        ]
    # A full erasure empties the records of an earlier one that retained cases.
    unredacted_records = [record for record in records[AuditKind.ERASURE] if record.content]
    details_by_user = {record.subject_id: record.details for record in reversed(unredacted_records)}
    return [
        _build_receipt(
            each,
            details_by_user[each.id],
            records,
            deleted_models,
            is_on_postgres=bool(context.cluster),
        )
        for each in reversed(erasures)
    ]


def _build_receipt(
    erasure: Erasure,
    details: Mapping[str, Any],
    records: Mapping[AuditKind, Sequence[AuditRecord]],
    deleted_models: Sequence[ModelVersion],
    *,
    is_on_postgres: bool,
) -> ErasureReceipt:
    enrolled_at = datetime.fromisoformat(details["enrolled_at"])

    def list_copy_times(kind: AuditKind) -> tuple[datetime, ...]:
        return tuple(
            record.recorded_at
            for record in records[kind]
            if enrolled_at <= record.recorded_at <= (erasure.finished_at or record.recorded_at)
            and record.subject_id in (None, erasure.id)
            and record.details.get("action") != "restored"
        )

    return ErasureReceipt(
        user_id=erasure.id,
        requested_at=erasure.requested_at,
        finished_at=erasure.finished_at,
        enrolment_attempts=details["enrolment_attempts"],
        login_attempts=details["login_attempts"],
        name_kept="redacted" not in details,
        mentions_redacted=details.get("mentions_redacted"),
        mentions_kept=details.get("mentions_kept"),
        cases_retained=details.get("cases_retained", 0),
        models_deleted=tuple(
            each.number for each in deleted_models if erasure.id in each.trained_on
        ),
        backups=list_copy_times(AuditKind.BACKUP),
        exports=list_copy_times(AuditKind.EXPORT),
        is_on_postgres=is_on_postgres,
    )


def _format_time(timestamp: datetime) -> str:
    return f"{timestamp:%Y-%m-%d %H:%M} UTC"


def _format_times(timestamps: Sequence[datetime]) -> str:
    return ", ".join(map(_format_time, timestamps)) or "none on record"
