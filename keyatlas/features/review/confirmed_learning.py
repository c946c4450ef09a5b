"""What a profile learns from a login that passed another factor."""

from dataclasses import dataclass, replace
from enum import StrEnum

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.credential_registry import replace_older_credentials
from keyatlas.features.verification.credential_state import CredentialHistory
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS, SPOOFING_REASONS, Reason
from keyatlas.features.verification.user_state import load_replay_indexes
from model.arrays import Floats
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.replay import ReplayIndex
from model.spoofing import detect_scripted_attempts
from store import credentials, enrolments
from store.attempts import Attempt, Login, Purpose
from store.audit.chain import AuditKind
from store.database import Cursor
from store.profile_log import ProfileAction
from store.review import reviews
from store.review.confirmations import Confirmation


class Effect(StrEnum):
    """What a confirmation did to the profile."""

    ENROLLED = "enrolled"
    ADAPTED = "adapted"
    # The profile is frozen, adaptation is off, or the attempt lacks the closing Return.
    NONE = "none"


@dataclass(frozen=True)
class LearningPlan:
    """The change that confirming `attempt` makes to a profile of `enrolled_count` attempts.

    `is_new` is false if the profile log already has an entry for it. `sitting` numbers the copy
    that enrols a fixed password.
    """

    attempt: Attempt
    credential_seq: int | None
    effect: Effect
    enrolled_count: int
    is_new: bool
    sitting: int | None

    def apply(self, unit_of_work: UnitOfWork) -> Confirmation:
        """Write the change, and return the row that records it."""
        attempt, user_id = self.attempt, self.attempt.user_id or ""
        is_enrolling = self.effect == Effect.ENROLLED
        remaining = max(0, MIN_SCORED_ATTEMPTS - self.enrolled_count - is_enrolling)
        confirmation = Confirmation(attempt.seq, self.effect, remaining)
        if self.credential_seq:
            replace_older_credentials(
                unit_of_work, user_id, self.credential_seq, attempt.application
            )
        elif is_enrolling:
            return replace(confirmation, enrolment_seq=self._store_enrolment_copy(unit_of_work))
        if self.effect != Effect.NONE and self.is_new:
            entries = unit_of_work.create_log_entries(user_id, ProfileAction.LEARN, [attempt.seq])
            unit_of_work.add_audit_event(
                AuditKind.PROFILE, user_id, rows=entries, action="taught by a confirmation"
            )
        return confirmation

    def _store_enrolment_copy(self, unit_of_work: UnitOfWork) -> int:
        """Store the login as an enrolment attempt, which does not expire. Return its `seq`."""
        copy = replace(
            self.attempt,
            seq=unit_of_work.allocate_seq(Attempt),
            id_digest=compute_digest("confirmed", self.attempt.id_digest),
            id=None,
            purpose=Purpose.ENROLMENT,
            received_at=unit_of_work.now,
            sitting=self.sitting,
            session=None,
            source=None,
            application=None,
        )
        entries = unit_of_work.create_log_entries(
            copy.user_id or "", ProfileAction.ENROL, [copy.seq]
        )
        unit_of_work.add_audit_event(
            AuditKind.ENROLMENT, copy.user_id, rows=[copy, *entries], action="confirmed", count=1
        )
        return copy.seq


def plan_learning(cursor: Cursor, config: ConfigSnapshot, login: Login) -> LearningPlan:
    """Return what confirming `login` would do. Raise `ConflictError` if it cannot be confirmed."""
    attempt, reasons = login.attempt, login.decision.reasons
    if not (attempt.timings or attempt.secret_digest) or SPOOFING_REASONS.intersection(reasons):
        raise _build_conflict_error(reasons[0])
    user = config.users[attempt.user_id or ""]
    if reason := get_ineligibility_reason(user):
        raise _build_conflict_error(reason)
    is_complete, sitting = True, None
    if credential_seq := login.decision.credential_seq:
        enrolled_count = _check_own_password(cursor, login, user.id, credential_seq)
    else:
        sittings = _check_fixed_password(cursor, config, login, user.id)
        enrolled_count, sitting = len(sittings), max(sittings, default=0) + 1
        is_complete = config.password is not None and attempt.is_complete(
            config.password.version, config.password.key_count
        )
    logged_seqs = reviews.filter_logged_attempts(cursor, [attempt.seq])
    is_retracted = bool(logged_seqs - reviews.filter_learned_attempts(cursor, [attempt.seq]))
    if user.frozen or is_retracted or not is_complete:
        effect = Effect.NONE
    elif enrolled_count < MIN_SCORED_ATTEMPTS and not logged_seqs:
        effect = Effect.ENROLLED
    else:
        effect = Effect.ADAPTED if config.settings.adapt_profiles else Effect.NONE
    return LearningPlan(attempt, credential_seq, effect, enrolled_count, not logged_seqs, sitting)


def _check_own_password(cursor: Cursor, login: Login, user_id: str, credential_seq: int) -> int:
    """Return the size of the credential's profile, or raise `ConflictError`."""
    active = credentials.list_active_credentials(cursor, user_id)
    history = CredentialHistory.load(cursor, user_id, credential_seq)
    timed_login = history.find_login(login.attempt.seq)
    if timed_login is None or all(each.seq != credential_seq for each in active):
        raise ConflictError("This attempt cannot be confirmed: its credential_id was replaced.")
    keys_ms, members = timed_login.attempt.keys_ms, history.list_members()
    if members and len(members[0].attempt.keys_ms) != len(keys_ms):
        raise _build_conflict_error(Reason.WRONG_KEY_COUNT)
    if login.decision.score is None:
        _check_spoofing(login.attempt.seq, keys_ms, history.build_replay_index(len(keys_ms)))
    return len(members)


def _check_fixed_password(
    cursor: Cursor, config: ConfigSnapshot, login: Login, user_id: str
) -> list[int]:
    """Return the sitting of each of the user's enrolment attempts, or raise `ConflictError`."""
    attempt, password = login.attempt, config.password
    if password is None or attempt.password_version != password.version:
        raise ConflictError("This attempt cannot be confirmed: the fixed password has changed.")
    if login.decision.score is None:
        indexes = load_replay_indexes(cursor, password.version, password.key_count, [user_id])
        _check_spoofing(attempt.seq, attempt.keys_ms, indexes[user_id])
    enrolled_seqs, _ = enrolments.get_profile_attempt_seqs(cursor, user_id)
    enrolled = enrolments.list_attempt_metadata(cursor, enrolled_seqs, password.version)
    return [each.sitting or 0 for each in enrolled]


def _check_spoofing(seq: int, keys_ms: Floats, replay_index: ReplayIndex) -> None:
    """Apply to an unscored attempt the checks that need no profile."""
    if replay_index.find_exact_match(seq, keys_ms).replayed_seq is not None:
        raise _build_conflict_error(Reason.REPLAY)
    if detect_scripted_attempts(keys_ms[None])[0]:
        raise _build_conflict_error(Reason.SCRIPTED)


def _build_conflict_error(reason: str) -> ConflictError:
    return ConflictError(
        f"This attempt cannot be confirmed ({reason}). {REASON_DESCRIPTIONS[reason]}"
    )
