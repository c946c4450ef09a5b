"""Operations for the holder of an invitation link: reading progress and adding repetitions."""

from dataclasses import dataclass, replace
from typing import Annotated
from uuid import UUID

import numpy as np
from pydantic import Field

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.permissions import ENROLLEES, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.enrolment.link_expiry import renew_link
from keyatlas.features.enrolment.outliers import is_replay
from keyatlas.features.enrolment.repetitions import Repetitions
from keyatlas.features.enrolment.state import (
    EnrolmentState,
    build_enrolment_state,
    get_enrollee,
    get_target_count,
    is_enrolment_on_hold,
)
from keyatlas.features.verification.batch import ID_CONFLICT_MESSAGE
from keyatlas.features.verification.schemas import EnrolmentSubmission
from model.spoofing import detect_scripted_attempts
from store import attempts
from store.arrays import pack_timings
from store.attempts import Attempt, Purpose
from store.audit.chain import AuditKind
from store.identities import Consent, User
from store.profile_log import ProfileAction
from store.rows import update

REPLAY_MESSAGE = "Those very timings were sent before, so they were not counted again."
SCRIPTED_MESSAGE = "That one was too quick or too even for a hand, so it was not counted."
OUTLIER_MESSAGE = (
    "That one did not look like your typing, so it was not counted. Just type as usual."
)
BLOCKED_MESSAGE = (
    "These do not look like your earlier typing, so enrolment is on hold. If it is you, on another "
    "keyboard, ask your administrator for a new link and a top-up."
)


class Repetition(EnrolmentSubmission):
    password_version: Annotated[
        int | None, Field(description="From the state. Guards against a change of password")
    ] = None


@dataclass(frozen=True)
class EnrolmentAnswer:
    """`message` says why an entry was not counted. Nothing of such an entry is stored."""

    id: str
    counted: bool
    message: str | None
    state: EnrolmentState


@operation(ENROLLEES)
def read_enrolment(context: EnrolmentContext, actor: Actor) -> EnrolmentState:
    """Return the enrollee's state, and restart the idle timeout of their link."""
    renew_link(context, actor)
    return build_enrolment_state(context, actor)


@operation(ENROLLEES)
def add_repetition(context: EnrolmentContext, actor: Actor, entry: Repetition) -> EnrolmentAnswer:
    """Add `entry` to the enrollee's profile, unless it is replayed, scripted or an outlier.

    It is idempotent: a retry of a stored entry is reported as counted, and stores nothing.
    """
    renew_link(context, actor)
    # Fill the cache before taking the write lock, so that no login waits for the read.
    context.repetition_cache.get_repetitions(actor.id)
    with context.database.write_lock:
        rejection = _process_entry(context, actor, entry)
    return EnrolmentAnswer(
        entry.id, rejection is None, rejection, build_enrolment_state(context, actor)
    )


def _process_entry(context: EnrolmentContext, actor: Actor, entry: Repetition) -> str | None:
    """Store `entry` and return None, or return the message that rejects it."""
    user = get_enrollee(context.config, actor)
    _require_open_enrolment(context.config, user)
    if _is_stored(context, user, entry):
        return None
    earlier = context.repetition_cache.get_repetitions(user.id)
    _validate_entry(context.config, user, entry, len(earlier))
    keys_ms = np.array(entry.keys, np.float64)
    if is_replay(earlier.keys_ms, keys_ms):
        return REPLAY_MESSAGE
    if detect_scripted_attempts(keys_ms[None])[0]:
        return SCRIPTED_MESSAGE
    guard = context.enrolment_guard
    if len(earlier) < user.top_up_until:
        guard.reset_user(user.id)
    elif not guard.verify_entry(user.id, earlier, keys_ms):
        if not guard.has_detected_change(user.id):
            return OUTLIER_MESSAGE
        _block_enrolment(context, actor, user, guard.list_unverified_seqs(user.id))
        return BLOCKED_MESSAGE
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        attempt = _build_attempt(unit_of_work, context.config, user, entry, earlier)
        rows = [
            attempt,
            *unit_of_work.create_log_entries(user.id, ProfileAction.ENROL, [attempt.seq]),
        ]
        unit_of_work.add_audit_event(
            AuditKind.ENROLMENT, user.id, rows=rows, action="typed", count=1
        )
    context.repetition_cache.put(user.id, earlier.with_attempt(attempt))
    return None


def _require_open_enrolment(config: ConfigSnapshot, user: User) -> None:
    if user.consent != Consent.GIVEN:
        raise ForbiddenError("Nothing is recorded until you have agreed to the notice.")
    if is_enrolment_on_hold(config, user):
        raise ForbiddenError("Your enrolment is suspended. Ask your administrator.")


def _compute_id_digest(user: User, entry: Repetition) -> UUID:
    """Return an idempotency key scoped to `user`, who must not be able to probe other ids."""
    return compute_digest(user.id, entry.id)


def _is_stored(context: EnrolmentContext, user: User, entry: Repetition) -> bool:
    with context.database.read() as cursor:
        stored = attempts.find_attempt_by_digest(cursor, _compute_id_digest(user, entry))
    if stored and stored.request_digest != entry.request_digest:
        raise ConflictError(ID_CONFLICT_MESSAGE)
    return bool(stored)


def _validate_entry(
    config: ConfigSnapshot, user: User, entry: Repetition, repetition_count: int
) -> None:
    password = config.get_password()
    if entry.password_version not in (None, password.version):
        raise ConflictError("The fixed password has changed since this was typed.")
    if repetition_count >= get_target_count(config, user):
        raise ConflictError("This enrolment is complete. An administrator can allow a top-up.")
    if len(entry.keys) != password.key_count:
        raise InvalidInputError(
            f"keys: the fixed password has {password.key_count}, but {len(entry.keys)} were sent."
        )


def _block_enrolment(context: EnrolmentContext, actor: Actor, user: User, seqs: list[int]) -> None:
    """Block the user's link, retract the unverified repetitions `seqs`, and raise an alert."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        blocked = replace(
            user, confirmed=False, top_up_until=0, enrolment_blocked_at=unit_of_work.now
        )
        update(unit_of_work.cursor, blocked)
        rows = unit_of_work.create_log_entries(user.id, ProfileAction.RETRACT, seqs)
        unit_of_work.add_audit_event(
            AuditKind.ENROLMENT, user.id, rows=rows, action="retracted", count=len(seqs)
        )
        unit_of_work.add_audit_event(
            AuditKind.ALERT, user.id, action="enrolment blocked", retracted=len(seqs)
        )


def _build_attempt(
    unit_of_work: UnitOfWork,
    config: ConfigSnapshot,
    user: User,
    entry: Repetition,
    earlier: Repetitions,
) -> Attempt:
    return Attempt(
        seq=unit_of_work.allocate_seq(Attempt),
        id_digest=_compute_id_digest(user, entry),
        request_digest=entry.request_digest,
        id=entry.id,
        user_id=user.id,
        purpose=Purpose.ENROLMENT,
        password_version=config.password_version,
        timings=pack_timings(entry.keys),
        typed_at=entry.typed_at,
        received_at=unit_of_work.now,
        sitting=earlier.get_sitting_number(
            min(entry.typed_at or unit_of_work.now, unit_of_work.now)
        ),
        device=entry.device,
        recorder=entry.recorder,
    )
