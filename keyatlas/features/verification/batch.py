"""Decides a batch of login attempts, and stores it in one transaction."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from capture.timings import MIN_KEYS
from keyatlas.core.clock_monitor import ClockMonitor
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError, UnavailableError
from keyatlas.core.permissions import Actor
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.verification.credential_registry import register_credential
from keyatlas.features.verification.credential_state import CredentialCache, CredentialScoringState
from keyatlas.features.verification.reasons import OPT_OUT_REASONS, Reason
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.verification.state_cache import UserStateCache
from keyatlas.features.verification.user_state import UserScoringState
from model.arrays import Floats
from model.bundle import AnyModel, FeatureBatch, PretrainedModel
from model.comparator.template import MAX_KEY_COUNT
from model.decision import CURRENT_RULES_VERSION
from model.verdict import Verdict
from store import attempts
from store.arrays import pack_timings
from store.attempts import Attempt, Decision, Login, Purpose
from store.audit.chain import AuditKind
from store.credentials import NO_CREDENTIAL_SEQ, SecretTimings
from store.identities import Consent, User
from store.profile_log import ProfileAction, ProfileLogEntry
from store.rows import insert

ID_CONFLICT_MESSAGE = "This id was already used for a different attempt."

# On the map, which only a trained model has.
type Coordinates = tuple[float | None, float | None]


@dataclass(frozen=True)
class LoginRequest:
    """A submitted login attempt, and the actor who sent it."""

    actor: Actor
    submission: LoginSubmission


class BatchContext(Protocol):
    """The part of `VerificationContext` that a batch uses. That class imports this module."""

    config: ConfigSnapshot
    credential_cache: CredentialCache
    last_login_seq: int

    @property
    def clock_monitor(self) -> ClockMonitor: ...
    def begin_login_batch(self) -> AbstractContextManager[UnitOfWork]: ...
    def get_scoring_cache(self) -> UserStateCache: ...


def verify_batch(
    context: BatchContext, requests: Sequence[LoginRequest]
) -> list[Login | ConflictError]:
    """Decide `requests` in order, commit them, and return one result for each.

    A retry returns the original login. An id reused for other content gives a `ConflictError` as
    its result, which does not affect the other requests.
    """
    with context.begin_login_batch() as unit_of_work:
        batch = _Batch(context, unit_of_work, [request.submission for request in requests])
        results = [batch.process_request(index, request) for index, request in enumerate(requests)]
    stored_seqs = (result.attempt.seq for result in results if isinstance(result, Login))
    context.last_login_seq = max([context.last_login_seq, *stored_seqs])
    return results


def get_ineligibility_reason(user: User | None) -> Reason | None:
    """Return why the timings of `user` may not be stored, or None if they may."""
    if user is None:
        return Reason.UNKNOWN_USER
    if user.consent == Consent.DECLINED:
        return Reason.EXEMPT
    if user.consent == Consent.WITHDRAWAL_PENDING:
        return Reason.WITHDRAWAL_PENDING
    if user.consent == Consent.PENDING:
        return Reason.NO_CONSENT
    return Reason.SUSPENDED if user.suspended else None


class _Batch:
    def __init__(
        self,
        context: BatchContext,
        unit_of_work: UnitOfWork,
        submissions: Sequence[LoginSubmission],
    ) -> None:
        self._unit_of_work = unit_of_work
        self._config = context.config
        self._cache = _resolve_state_cache(context)
        self._credential_cache = context.credential_cache
        self._clock_jumped = context.clock_monitor.has_jumped_recently()
        self._embedded = self._embed_batch(submissions)
        self._id_digests = [submission.id_digest for submission in submissions]
        known_seqs = attempts.get_seqs_by_digest(unit_of_work.cursor, self._id_digests)
        self._logins_by_digest = {
            key: attempts.find_login_by_seq(unit_of_work.cursor, seq)
            for key, seq in known_seqs.items()
        }

    def process_request(self, index: int, request: LoginRequest) -> Login | ConflictError:
        """Return the login for `request`, deciding it unless its id is already stored."""
        submission, id_digest = request.submission, self._id_digests[index]
        if id_digest not in self._logins_by_digest:
            new_login = self._verify_request(index, request)
            self._logins_by_digest[id_digest] = new_login
            return new_login
        login = self._logins_by_digest[id_digest]
        if login is None or not _is_same_request(login.attempt, submission):
            return ConflictError(ID_CONFLICT_MESSAGE)
        return login

    def _verify_request(self, index: int, request: LoginRequest) -> Login:
        submission = request.submission
        user = self._config.find_user(submission.user)
        if submission.credential_id:
            return self._verify_own_password(index, request, user)
        reason = (
            get_ineligibility_reason(user)
            or submission.problem
            or self._check_key_count(submission)
        )
        attempt = self._build_attempt(index, submission, user, keep_timings=reason is None)
        if user is None or reason is not None:
            return self._store_unscored(request, attempt, reason or Reason.UNKNOWN_USER)
        if isinstance(self._cache, Reason):
            return self._store_unscored(request, attempt, self._cache)
        state = self._cache.get_state(self._unit_of_work.cursor, user.id)
        if state is None:
            return self._store_unscored(request, attempt, Reason.STILL_ENROLLING)
        decision, log_entries, state = self._decide_attempt(
            index, submission, attempt, user, state, model_id=self._cache.model_id
        )
        self._cache.put(user.id, state)
        return self._store_login(request, Login(attempt, decision), log_entries)

    def _verify_own_password(self, index: int, request: LoginRequest, user: User | None) -> Login:
        """Decide and store a login with a `credential_id`. The returned login has no timings."""
        submission, unit_of_work = request.submission, self._unit_of_work
        attempt = self._build_attempt(index, submission, user, keep_timings=False)
        reason: str | None = get_ineligibility_reason(user)
        if user is None or reason is not None:
            reason = reason or Reason.UNKNOWN_USER
            return self._store_unscored(request, attempt, reason, credential_seq=NO_CREDENTIAL_SEQ)
        cache = self._credential_cache
        seq = register_credential(
            unit_of_work, cache, request.actor, user.id, submission, attempt.seq
        )
        credential = cache.get_state(unit_of_work.cursor, user.id, seq)
        if reason := submission.problem or _check_own_key_count(submission, credential):
            reasons = [reason, *credential.list_untyped_entry_reasons()]
            login = self._store_unscored(request, attempt, *reasons, credential_seq=seq)
        else:
            timings = pack_timings(submission.keys or [])
            secret = SecretTimings(attempt.seq, user.id, seq, secrets.token_bytes(32), timings)
            insert(unit_of_work.cursor, [secret])
            attempt = replace(attempt, secret_digest=secret.compute_digest())
            if credential.scoring is None:
                reason = Reason.STILL_ENROLLING
                login = self._store_unscored(request, attempt, reason, credential_seq=seq)
            else:
                decision, log_entries, credential.scoring = self._decide_attempt(
                    index,
                    submission,
                    replace(attempt, timings=timings),
                    user,
                    credential.scoring,
                    credential_seq=seq,
                )
                login = self._store_login(request, Login(attempt, decision), log_entries)
        credential.record_entry(login)
        return login

    def _decide_attempt(
        self,
        index: int,
        submission: LoginSubmission,
        attempt: Attempt,
        user: User,
        state: UserScoringState,
        *,
        model_id: str | None = None,
        credential_seq: int | None = None,
    ) -> tuple[Decision, list[ProfileLogEntry], UserScoringState]:
        """Return the decision, the log entry of any adaptation, and the user's next state."""
        keys_ms, thresholds = attempt.keys_ms, self._config.thresholds
        features, (x, y) = self._embedded.get(index) or _embed_single(state, keys_ms)
        score = state.score(features, without_return=state.lacks_return(keys_ms))
        adapt_to = features if self._should_allow_adaptation(user, submission) else None
        result, next_state = state.decide_attempt(
            attempt, score, thresholds, clock_jumped=self._clock_jumped, adapt_to=adapt_to
        )
        decision = Decision(
            seq=attempt.seq,
            user_id=user.id,
            decided_at=attempt.received_at,
            verdict=result.verdict,
            reasons=list(result.reasons),
            score=score,
            judged_score=float(result.judged_score),
            x=x,
            y=y,
            model_id=model_id,
            thresholds_version=thresholds.version,
            profile_position=state.position,
            oldest_login_seq=state.get_oldest_login_seq(result),
            replay_of=result.replayed_seq,
            rules_version=CURRENT_RULES_VERSION.value,
            from_trusted_device=result.from_trusted_device,
            comparator_version=state.profile.weights_version,
            credential_seq=credential_seq,
        )
        login, log_entries = Login(attempt, decision), []
        if result.adapted:
            log_entries = self._unit_of_work.create_log_entries(
                user.id, ProfileAction.LEARN, [attempt.seq]
            )
        log_seq = log_entries[0].seq if log_entries else None
        return decision, log_entries, state.apply_decision(login, next_state, log_seq)

    def _store_unscored(
        self,
        request: LoginRequest,
        attempt: Attempt,
        *reasons: str,
        credential_seq: int | None = None,
    ) -> Login:
        decision = Decision(
            attempt.seq,
            attempt.user_id,
            attempt.received_at,
            Verdict.UNSCORED,
            list(reasons),
            credential_seq=credential_seq,
        )
        return self._store_login(request, Login(attempt, decision), [])

    def _store_login(
        self, request: LoginRequest, login: Login, log_entries: Sequence[ProfileLogEntry]
    ) -> Login:
        self._unit_of_work.add_audit_event(
            AuditKind.DECISION,
            login.attempt.user_id,
            rows=[login.attempt, login.decision, *log_entries],
            by=request.actor,
            verdict=login.decision.verdict,
        )
        return login

    def _build_attempt(
        self, index: int, submission: LoginSubmission, user: User | None, *, keep_timings: bool
    ) -> Attempt:
        """Return the row to store, without the fields that must not be retained.

        An unknown name, or timings of the wrong length, may be a real password. An unknown user's
        `id` and `session` may be derived from the name. An opted-out user's device, source and
        application are omitted too.
        """
        has_opted_out = get_ineligibility_reason(user) in OPT_OUT_REASONS
        return Attempt(
            seq=self._unit_of_work.allocate_seq(Attempt),
            id_digest=self._id_digests[index],
            request_digest=submission.request_digest if user else submission.nameless_digest,
            id=submission.id if user else None,
            user_id=user.id if user else None,
            purpose=Purpose.LOGIN,
            password_version=None
            if submission.credential_id
            else self._config.password_version or None,
            timings=pack_timings(submission.keys or []) if keep_timings else None,
            typed_at=submission.typed_at,
            received_at=self._unit_of_work.now,
            session=(submission.session or None) if user else None,
            device=None if has_opted_out else submission.device,
            recorder=submission.recorder,
            source=None if has_opted_out else submission.source,
            application=None if has_opted_out else submission.application,
        )

    def _check_key_count(self, submission: LoginSubmission) -> Reason | None:
        password = self._config.password
        if password is None:
            return Reason.NO_MODEL
        key_count = len(submission.keys or [])
        may_lack_return = submission.without_return and password.closing_return
        is_valid = key_count == password.key_count or (
            may_lack_return and key_count == password.key_count - 1
        )
        return None if is_valid else Reason.WRONG_KEY_COUNT

    def _should_allow_adaptation(self, user: User, submission: LoginSubmission) -> bool:
        return self._config.settings.adapt_profiles and not user.frozen and submission.may_teach

    def _embed_batch(
        self, submissions: Sequence[LoginSubmission]
    ) -> dict[int, tuple[FeatureBatch, Coordinates]]:
        """Return features and map coordinates by batch index, from one forward pass.

        Users' own passwords, and attempts without the model's key count, are omitted.
        """
        if isinstance(self._cache, Reason):
            return {}
        model = self._cache.scoring_model
        complete_keys = {
            index: submission.keys
            for index, submission in enumerate(submissions)
            if len(submission.keys or []) == model.key_count and not submission.credential_id
        }
        if not complete_keys:
            return {}
        features = model.encode(np.array(list(complete_keys.values()), dtype=np.float64))
        coordinates = _project_features(model, features)
        return {
            index: (features[row : row + 1], coordinates[row])
            for row, index in enumerate(complete_keys)
        }


def _check_own_key_count(
    submission: LoginSubmission, credential: CredentialScoringState
) -> Reason | None:
    key_count = len(submission.keys or [])
    is_valid = MIN_KEYS <= key_count <= MAX_KEY_COUNT and credential.key_count in (None, key_count)
    return None if is_valid else Reason.WRONG_KEY_COUNT


def _is_same_request(stored: Attempt, submission: LoginSubmission) -> bool:
    digest = submission.request_digest if stored.user_id else submission.nameless_digest
    return stored.request_digest == digest


def _embed_single(state: UserScoringState, keys_ms: Floats) -> tuple[FeatureBatch, Coordinates]:
    features = state.encode(keys_ms)
    return features, _project_features(state.model, features)[0]


def _project_features(model: AnyModel, features: FeatureBatch) -> list[Coordinates]:
    if isinstance(model, PretrainedModel):
        return [(None, None)] * len(features)
    return [(x, y) for x, y in model.project(features).tolist()]


def _resolve_state_cache(context: BatchContext) -> UserStateCache | Reason:
    if context.config.password is None:
        return Reason.NO_MODEL
    try:
        return context.get_scoring_cache()
    except UnavailableError:
        return Reason.MODEL_DAMAGED
