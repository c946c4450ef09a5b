"""Verifies enrolment entries against the user's earlier sittings, with the login model."""

from dataclasses import dataclass

from keyatlas.core.clock import get_utc_now
from keyatlas.features.enrolment.outliers import is_outlier
from keyatlas.features.enrolment.repetitions import MAX_CACHED_USERS, MIN_SITTING_GAP, Repetitions
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.user_state import build_profiles
from model.arrays import Floats
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.enrolment_guard import MAX_CUSUM_STEP, TypistChangeDetector, compute_excess
from model.profile import Profile
from store import enrolments, profile_log
from store.profile_log import ProfileLogEntry
from store.rows import get_last_seq


@dataclass
class GuardState:
    """The reference is the user's profile as it was at `log_position` in the profile log."""

    link_id: str | None
    password_version: int
    log_position: int
    detector: TypistChangeDetector


class EnrolmentGuard:
    """Holds each enrollee's CUSUM and reference profile. Callers hold the write lock."""

    def __init__(self, context: VerificationContext) -> None:
        self._context = context
        self._states: dict[str, GuardState] = {}
        self._tables = context.config.tables
        self._references: dict[tuple[str, int], Profile | None] = {}

    def verify_entry(self, user_id: str, earlier: Repetitions, keys_ms: Floats) -> bool:
        """Return whether the (K, 2) entry `keys_ms` may join the `earlier` repetitions."""
        state = self._advance_state(user_id, earlier)
        if reference := self._load_reference(user_id, state):
            excess = compute_excess(self._context.get_state_cache().model, reference, keys_ms)
        else:
            excess = MAX_CUSUM_STEP if is_outlier(earlier.keys_ms, keys_ms) else -MAX_CUSUM_STEP
        return state.detector.observe_entry(excess)

    def has_detected_change(self, user_id: str) -> bool:
        """Return whether the user's CUSUM has detected a change of typist."""
        return self._states[user_id].detector.has_detected_change

    def list_unverified_seqs(self, user_id: str) -> list[int]:
        """Return the seqs of the user's repetitions that the reference does not hold."""
        with self._context.database.read() as cursor:
            enrolled_seqs, _ = enrolments.get_profile_attempt_seqs(cursor, user_id)
            entries = profile_log.list_user_entries(
                cursor, user_id, self._states[user_id].log_position
            )
        return sorted({entry.attempt_seq for entry in entries}.intersection(enrolled_seqs))

    def reset_user(self, user_id: str) -> None:
        """Make the user's whole profile the reference, after an administrator has changed it."""
        self._states.pop(user_id, None)

    def _advance_state(self, user_id: str, earlier: Repetitions) -> GuardState:
        config, state = self._context.config, self._states.get(user_id)
        link = config.invitations.get(user_id)
        scope = (link.id if link else None, config.password_version)
        # By the server's clock: the sitting numbers follow `typed_at`, which the client chooses.
        is_new_sitting = (
            earlier.latest is None or get_utc_now() - earlier.latest.received_at >= MIN_SITTING_GAP
        )
        if (
            state is None
            or (state.link_id, state.password_version) != scope
            or len(earlier) < state.detector.reference_count
            or state.detector.reference_count < MIN_ENROLMENT_ATTEMPTS <= len(earlier)
            or state.detector.should_advance_reference(len(earlier), is_new_sitting=is_new_sitting)
        ):
            with self._context.database.read() as cursor:
                log_position = get_last_seq(cursor, ProfileLogEntry)
            state = GuardState(*scope, log_position, TypistChangeDetector(len(earlier)))
            self._states[user_id] = state
        return state

    def _load_reference(self, user_id: str, state: GuardState) -> Profile | None:
        """Return None while there is no model, or too few repetitions for a profile."""
        config, key = self._context.config, (user_id, state.log_position)
        if config.model is None or state.detector.reference_count < MIN_ENROLMENT_ATTEMPTS:
            return None
        # A model swap or an erasure reloads the configuration tables.
        if self._tables is not config.tables or len(self._references) > MAX_CACHED_USERS:
            self._tables, self._references = config.tables, {}
        if key not in self._references:
            with self._context.database.read() as cursor:
                samples = profile_log.load_profile_samples(
                    cursor, state.password_version, [user_id], position=state.log_position
                )
            self._references[key] = build_profiles(
                self._context.get_state_cache().model, samples
            ).get(user_id)
        return self._references[key]
