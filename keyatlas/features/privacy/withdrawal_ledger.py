"""Withdrawals in the erasure ledger, so that a restore neither undoes nor revives one.

A line is `withdrawal-STEP:USER_ID:TIME`. The time is that of the request, and identifies it.
"""

from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.ledger import append_to_ledger, read_ledger
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.features.privacy.context import PrivacyContext
from store.audit.chain import AuditKind
from store.identities import Consent, User
from store.rows import update


class WithdrawalStep(StrEnum):
    """The steps of one withdrawal, in order. The last recorded step takes precedence."""

    REQUESTED = "withdrawal-requested"
    APPROVED = "withdrawal-approved"
    CANCELLED = "withdrawal-cancelled"


def record_withdrawal_step(data_directory: DataDirectory, user: User, step: WithdrawalStep) -> None:
    """Append `step` of the withdrawal that began at `user.withdrawn_at`, if there is one."""
    if user.withdrawn_at:
        append_to_ledger(
            data_directory, [f"{step}:{user.id}:{user.withdrawn_at.astimezone(UTC).isoformat()}"]
        )


def reapply_withdrawal_steps(context: PrivacyContext) -> None:
    """Bring each user's consent up to the ledger's latest step, as after a restore."""
    for user_id, steps in _read_steps(context.data_directory).items():
        user = context.config.users.get(user_id)
        if user and (updated := _apply_steps(user, steps)) != user:
            with context.begin_unit_of_work(SERVER_ACTOR) as unit_of_work:
                update(unit_of_work.cursor, updated)
                unit_of_work.changed_user_ids.add(user_id)
                unit_of_work.add_audit_event(
                    AuditKind.CONSENT, user_id, action="reapplied", consent=updated.consent
                )


def _apply_steps(user: User, steps: dict[datetime, WithdrawalStep]) -> User:
    if active_times := [
        requested_at for requested_at, step in steps.items() if step != WithdrawalStep.CANCELLED
    ]:
        is_approved = steps[max(active_times)] == WithdrawalStep.APPROVED
        consent = Consent.DECLINED if is_approved else Consent.WITHDRAWAL_PENDING
        return replace(user, consent=consent, withdrawn_at=max(active_times))
    if user.withdrawn_at in steps:
        return replace(user, consent=Consent.GIVEN, withdrawn_at=None)
    return user


def _read_steps(data_directory: DataDirectory) -> dict[str, dict[datetime, WithdrawalStep]]:
    """Return the last step of each withdrawal, by user id and time of request."""
    ledger = read_ledger(data_directory)
    steps: dict[str, dict[datetime, WithdrawalStep]] = {}
    for step in WithdrawalStep:
        for line in ledger:
            # The suffix excludes a line that a crash truncated.
            if line.startswith(step) and line.endswith("+00:00"):
                _, user_id, requested_at = line.split(":", 2)
                steps.setdefault(user_id, {})[datetime.fromisoformat(requested_at)] = step
    return steps
