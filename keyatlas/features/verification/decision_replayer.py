"""Re-derives past decisions from the model, profile, thresholds and rules then in force."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import UnavailableError
from keyatlas.features.verification.credential_state import CredentialHistory
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.verification.reasons import Reason
from keyatlas.features.verification.user_state import UserScoringState, load_replay_indexes
from model.bundle import AnyModel, Model, PretrainedModel
from model.comparator.weights import WEIGHTS_VERSIONS
from model.decision import RulesVersion
from model.verdict import MAX_RECENT_ATTEMPTS, Verdict
from store import attempts, configuration, identities, models, profile_log
from store.attempts import Login
from store.database import Cursor
from store.profile_log import ProfileAction, ProfileLogEntry

# In risk points. Floating-point rounding varies with the batch size and the processor.
SCORE_TOLERANCE = 0.01


class RederivationOutcome(StrEnum):
    """Whether a stored decision was reproduced, or why it could not be checked."""

    MATCHES = "matches"
    DIFFERS = "differs"
    UNSCORED = "unscored"
    MODEL_GONE = "model_gone"
    MODEL_DAMAGED = "model_damaged"
    INPUTS_EXPIRED = "inputs_expired"


@dataclass(frozen=True)
class Rederivation:
    """The outcome for decision `seq`, with the recomputed score and verdict, if any."""

    seq: int
    outcome: RederivationOutcome
    score: float | None = None
    verdict: str | None = None


class DecisionReplayer:
    """Re-derives the decisions in the snapshot `cursor`, loading each model once."""

    def __init__(self, data_directory: DataDirectory, cursor: Cursor) -> None:
        self._data_directory = data_directory
        self._cursor = cursor
        self._versions = {version.id: version for version in models.list_model_versions(cursor)}
        self._thresholds = configuration.get_thresholds_by_version(cursor)
        self._passwords = configuration.get_passwords_by_version(cursor)
        self._erased_ids = {erasure.id for erasure in identities.list_erasure_rows(cursor)}
        self._models: dict[str, Model | RederivationOutcome] = {}

    def replay_login(self, login: Login) -> Rederivation:
        """Return the re-derivation of one login's decision."""
        if login.decision.verdict == Verdict.UNSCORED:
            return Rederivation(login.decision.seq, RederivationOutcome.UNSCORED)
        return next(self._replay_logins(login.decision.user_id or "", [login]))

    def replay_user(self, user_id: str, after_seq: int = 0) -> Iterator[Rederivation]:
        """Yield the re-derivations of the user's decisions after `after_seq`, by password."""
        logins = attempts.list_user_logins(self._cursor, user_id, after_seq)
        scored = [login for login in logins if login.decision.verdict != Verdict.UNSCORED]
        scored.sort(key=_get_credential_seq)
        for _, same_password in groupby(scored, key=_get_credential_seq):
            yield from self._replay_logins(user_id, list(same_password))

    def _replay_logins(self, user_id: str, logins: Sequence[Login]) -> Iterator[Rederivation]:
        """`logins` are in order, and all of the fixed password or all of one credential."""
        history = None
        if credential_seq := _get_credential_seq(logins[0]):
            history = CredentialHistory.load(self._cursor, user_id, credential_seq)
            timed_logins = {login.attempt.seq: login for login in history.logins}
            logins = [timed_logins.get(login.attempt.seq, login) for login in logins]
        stored_seqs = attempts.get_user_attempt_seqs(self._cursor, user_id) | {None}
        start_position = logins[0].decision.profile_position or 0
        entries = profile_log.list_user_entries(self._cursor, user_id, start_position)
        next_entries = dict(
            zip([start_position, *(entry.seq for entry in entries)], entries, strict=False)
        )
        state: UserScoringState | None = None
        for login in logins:
            decision = login.decision
            model = self._resolve_model(login)
            # A case retained after a withdrawal outlives the profile that it was scored against.
            is_retained = user_id in self._erased_ids
            if is_retained or not {decision.oldest_login_seq, decision.replay_of} <= stored_seqs:
                model = RederivationOutcome.INPUTS_EXPIRED
            if isinstance(model, RederivationOutcome):
                state = None
                yield Rederivation(decision.seq, model)
                continue
            if not (
                state
                and _is_same_model(state.model, model)
                and state.position == decision.profile_position
            ):
                state = (
                    history.build_scoring_state(
                        decision.profile_position or 0, decision.seq, decision.comparator_version
                    )
                    if history
                    else self._rebuild_state(model, user_id, login)
                )
            if state is None:
                yield Rederivation(decision.seq, RederivationOutcome.DIFFERS)
                continue
            result, state = self._replay_decision(state, login, next_entries.get(state.position))
            yield result

    def _replay_decision(
        self, state: UserScoringState, login: Login, next_entry: ProfileLogEntry | None
    ) -> tuple[Rederivation, UserScoringState]:
        attempt, decision = login.attempt, login.decision
        keys_ms = attempt.keys_ms
        features = state.encode(keys_ms)
        score = state.score(features, without_return=state.lacks_return(keys_ms))
        # Decide on the stored score, so that rounding cannot flip a verdict at a threshold.
        stored_score = decision.score or 0.0
        thresholds = self._thresholds[decision.thresholds_version or 0]
        clock_jumped = Reason.CLOCK_JUMPED in decision.reasons
        rules_version = RulesVersion(decision.rules_version or RulesVersion.V1)
        result, _ = state.decide_attempt(
            attempt,
            stored_score,
            thresholds,
            clock_jumped=clock_jumped,
            rules_version=rules_version,
        )
        is_match = (
            abs(score - stored_score) <= SCORE_TOLERANCE
            and abs(result.judged_score - (decision.judged_score or 0.0)) <= SCORE_TOLERANCE
            and (result.verdict, list(result.reasons)) == (decision.verdict, decision.reasons)
        )
        log_seq = None
        if (
            next_entry
            and next_entry.action == ProfileAction.LEARN
            and next_entry.attempt_seq == attempt.seq
        ):
            log_seq = next_entry.seq
        outcome = RederivationOutcome.MATCHES if is_match else RederivationOutcome.DIFFERS
        rederivation = Rederivation(decision.seq, outcome, score, result.verdict)
        return rederivation, state.apply_stored_login(login, log_seq)

    def _rebuild_state(
        self, model: AnyModel, user_id: str, login: Login
    ) -> UserScoringState | None:
        cursor, seq = self._cursor, login.attempt.seq
        position = login.decision.profile_position or 0
        version = login.attempt.password_version or 0
        return UserScoringState.build(
            model,
            profile_log.load_profile_samples(cursor, version, [user_id], position=position),
            position,
            attempts.list_latest_scored_logins(
                cursor, [user_id], MAX_RECENT_ATTEMPTS, before_seq=seq
            ),
            load_replay_indexes(cursor, version, model.key_count, [user_id])[user_id],
            attempts.list_latest_decisions_by_device(cursor, [user_id], MAX_RECENT_ATTEMPTS, seq),
        )

    def _resolve_model(self, login: Login) -> AnyModel | RederivationOutcome:
        """Return the decision's model, or the outcome that makes the re-derivation impossible.

        The outcome is `DIFFERS` for a decision that verification could not have stored.
        """
        decision = login.decision
        if decision.score is None or decision.thresholds_version not in self._thresholds:
            return RederivationOutcome.DIFFERS
        if decision.rules_version is not None and decision.rules_version not in RulesVersion:
            return RederivationOutcome.DIFFERS
        model = (
            self._load_model(decision.model_id or "")
            if decision.comparator_version is None
            else self._get_pretrained_model(login)
        )
        if isinstance(model, RederivationOutcome):
            return model
        has_valid_key_count = model.key_count - len(login.attempt.keys_ms) in (0, 1)
        return model if has_valid_key_count else RederivationOutcome.DIFFERS

    def _get_pretrained_model(self, login: Login) -> PretrainedModel | RederivationOutcome:
        password = self._passwords.get(login.attempt.password_version or 0)
        version = login.decision.comparator_version
        if version is None or version not in WEIGHTS_VERSIONS:
            return RederivationOutcome.DIFFERS
        if login.decision.credential_seq:
            key_count = len(login.attempt.keys_ms)
            return (
                PretrainedModel(key_count, version)
                if key_count
                else RederivationOutcome.INPUTS_EXPIRED
            )
        return (
            PretrainedModel(password.key_count, version)
            if password
            else RederivationOutcome.DIFFERS
        )

    def _load_model(self, model_id: str) -> Model | RederivationOutcome:
        if model_id not in self._versions:
            return RederivationOutcome.DIFFERS
        if model_id not in self._models:
            version = self._versions[model_id]
            try:
                self._models[model_id] = (
                    ModelFiles.from_version(self._data_directory, version).load()
                    if version.is_on_disk
                    else RederivationOutcome.MODEL_GONE
                )
            except UnavailableError:
                self._models[model_id] = RederivationOutcome.MODEL_DAMAGED
        return self._models[model_id]


def _get_credential_seq(login: Login) -> int:
    """Return 0 for the fixed password."""
    return login.decision.credential_seq or 0


def _is_same_model(first: AnyModel, second: AnyModel) -> bool:
    """Trained models hold arrays, so they are compared by identity."""
    return first is second or (isinstance(first, PretrainedModel) and first == second)
