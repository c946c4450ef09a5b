"""The state against which a user's next login is decided.

It adapts stored logins to `model.decision`, for both live verification and re-derivation.
"""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from keyatlas.features.verification.reasons import SPOOFING_REASONS
from model.arrays import Floats, RowIndices
from model.batching import detect_batch_intervals
from model.bundle import AnyModel, FeatureBatch, Model
from model.decision import (
    CURRENT_RULES_VERSION,
    MAX_RISK,
    AdaptationInput,
    DecisionResult,
    PriorAttempt,
    Probe,
    RulesVersion,
    UserState,
    decide_attempt,
    record_attempt,
)
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, group_rows_by_label
from model.features import compute_durations
from model.profile import (
    AnyProfile,
    Profile,
    adapt_profile,
    build_profile_from_log,
    build_scoring_profile,
    score,
)
from model.replay import ReplayIndex
from model.risk import fmr_to_risk, risk_to_fmr
from model.spoofing import detect_scripted_durations
from model.verdict import MAX_RECENT_ATTEMPTS, Thresholds
from store import attempts, profile_log
from store.attempts import Attempt, DecisionSummary, Login
from store.configuration import ThresholdsVersion
from store.database import Cursor
from store.profile_log import ProfileSamples

NO_ROWS = np.empty(0, np.intp)
RETURN_IMPUTATION_WINDOW = 50
USER_BATCH_SIZE = 50
# Imputing the genuine user's Return multiplies the FMR at a given score by about this factor, so
# the score is corrected to keep its calibration.
IMPUTED_RETURN_FMR_FACTOR = 2.5
# An FMR of exactly 0 or 1 has no finite z-score.
MIN_FMR = 1e-12


def load_profiles(
    cursor: Cursor, model: Model, password_version: int, user_ids: Sequence[str]
) -> dict[str, Profile]:
    """Return the profiles of `user_ids` by id, omitting users whom `model` does not cover.

    Samples are loaded `USER_BATCH_SIZE` users at a time, to bound memory.
    """
    profiles: dict[str, Profile] = {}
    for start in range(0, len(user_ids), USER_BATCH_SIZE):
        batch_ids = user_ids[start : start + USER_BATCH_SIZE]
        profiles |= build_profiles(
            model, profile_log.load_profile_samples(cursor, password_version, batch_ids)
        )
    return profiles


def build_profiles(model: Model, samples: ProfileSamples) -> dict[str, Profile]:
    """Return a profile for each user in `samples` whom the trained `model` covers, by id."""
    return {
        user_id: build_profile_from_log(model, samples.keys_ms[rows], samples.learned[rows])
        for user_id, rows in group_rows_by_label(samples.user_id).items()
        if np.count_nonzero(~samples.learned[rows]) >= MIN_ENROLMENT_ATTEMPTS
    }


def append_imputed_return(keys_ms: Floats, reference_keys_ms: Floats) -> Floats:
    """Return the (K - 1, 2) `keys_ms` with an imputed Return key appended, as (K, 2).

    Return is placed at its median offset from the previous press in the latest attempts of the (n,
    K, 2) `reference_keys_ms`.
    """
    latest_ms = reference_keys_ms[-RETURN_IMPUTATION_WINDOW:]
    offsets_ms = np.median(latest_ms[:, -1] - latest_ms[:, -2, :1], axis=0)
    return np.vstack([keys_ms, keys_ms[-1, 0] + offsets_ms])


def to_thresholds(version: ThresholdsVersion) -> Thresholds:
    """Return the decision thresholds that the row `version` stores."""
    return Thresholds(accept=version.accept, flag=version.flag, learn=version.learn)


def load_replay_indexes(
    cursor: Cursor, password_version: int, key_count: int, user_ids: Sequence[str]
) -> dict[str, ReplayIndex]:
    """Return an index of each user's stored attempts for replay detection, by user id."""
    claimed_ids, seqs, keys_ms = attempts.load_leading_timings(
        cursor, password_version, user_ids, key_count
    )
    rows_by_user = dict.fromkeys(user_ids, NO_ROWS) | group_rows_by_label(claimed_ids)
    return {
        user_id: ReplayIndex(seqs[rows], keys_ms[rows]) for user_id, rows in rows_by_user.items()
    }


@dataclass(frozen=True)
class UserScoringState:
    """One user's profile and decision history under `model`.

    `position` is the seq of the latest profile log entry applied. `latest_keys_ms` is (n, K, 2),
    for imputing Return. `recent` holds the latest scored logins, oldest first.
    """

    model: AnyModel
    state: UserState
    position: int
    first_learned_seq: int | None
    latest_keys_ms: NDArray[np.float64]
    recent: tuple[Login, ...]
    replay_index: ReplayIndex
    # The features of the latest failed attempts, keyed by their timings. Each accepted attempt that
    # follows needs the same features.
    _encoded_failures: dict[bytes, FeatureBatch] = field(default_factory=dict)

    @classmethod
    def build(
        cls,
        model: AnyModel,
        samples: ProfileSamples,
        position: int,
        recent: Sequence[Login],
        replay_index: ReplayIndex,
        decisions: Sequence[DecisionSummary],
    ) -> UserScoringState | None:
        """Return the state, or None if `samples` has too few enrolment attempts.

        `recent` and `decisions` are oldest first.
        """
        profile = build_scoring_profile(model, samples.keys_ms, samples.learned)
        if profile is None:
            return None
        state = UserState(profile, replay_index)
        return cls(
            model,
            reduce(record_attempt, map(_to_prior_attempt, decisions), state),
            position,
            next((int(seq) for seq in samples.seq[samples.learned]), None),
            samples.keys_ms[-RETURN_IMPUTATION_WINDOW:].copy(),
            tuple(recent[-MAX_RECENT_ATTEMPTS:]),
            replay_index,
        )

    @property
    def profile(self) -> AnyProfile:
        """The user's current profile."""
        return self.state.profile

    def get_oldest_login_seq(self, result: DecisionResult) -> int | None:
        """Return the earliest login that is needed to re-derive `result`."""
        seqs = [self.first_learned_seq, result.oldest_prior_seq]
        seqs += [login.attempt.seq for login in self.recent[:1]]
        return min((seq for seq in seqs if seq is not None), default=None)

    def lacks_return(self, keys_ms: Sized) -> bool:
        """Return whether `keys_ms` omits the closing Return, as in a form sent by mouse."""
        return len(keys_ms) < self.model.key_count

    def encode(self, keys_ms: Floats) -> FeatureBatch:
        """Return a batch of one for the (K, 2) or (K - 1, 2) probe `keys_ms`."""
        return self.model.encode(self._complete_keys(keys_ms)[None])

    def _complete_keys(self, keys_ms: Floats) -> Floats:
        """Return `keys_ms` as (K, 2), imputing Return if it is absent."""
        if self.lacks_return(keys_ms):
            return append_imputed_return(keys_ms, self.latest_keys_ms)
        return keys_ms

    def score(self, features: FeatureBatch, *, without_return: bool) -> float:
        """Return the risk, from 0 to 100, of the single probe in `features`."""
        [risk] = score(self.model, self.profile, features)
        if without_return:
            fmr = min(max(risk_to_fmr(risk), MIN_FMR), 1 - MIN_FMR)
            odds = IMPUTED_RETURN_FMR_FACTOR * fmr
            risk = fmr_to_risk(odds / (odds + 1 - fmr))
        return float(risk)

    def decide_attempt(
        self,
        attempt: Attempt,
        risk: float,
        thresholds: ThresholdsVersion,
        *,
        clock_jumped: bool,
        adapt_to: FeatureBatch | None = None,
        rules_version: RulesVersion = CURRENT_RULES_VERSION,
    ) -> tuple[DecisionResult, UserState]:
        """Return the decision and next state. Pass the encoded attempt as `adapt_to` to adapt."""
        keys_ms = attempt.keys_ms
        durations_ms = compute_durations(keys_ms[None])
        probe = Probe(
            seq=attempt.seq,
            risk=risk,
            is_scripted=bool(detect_scripted_durations(durations_ms)[0]),
            keys_ms=keys_ms,
            time_s=attempt.received_at.timestamp(),
            session=attempt.session,
            device=attempt.device,
            lacks_return=self.lacks_return(keys_ms),
            clock_jumped=clock_jumped,
            is_batched=bool(detect_batch_intervals(durations_ms)[0]),
        )
        adaptation = None
        if adapt_to is not None:
            load_features = partial(self._encode_recent, attempt.password_version)
            adaptation = AdaptationInput(self.model, adapt_to, load_features)
        return decide_attempt(
            self.state,
            probe,
            to_thresholds(thresholds),
            adaptation=adaptation,
            rules_version=rules_version,
        )

    def _encode_recent(self, password_version: int | None, indices: RowIndices) -> FeatureBatch:
        """Encode those recent logins, except any at another password, which cannot be compared."""
        selected_attempts = (self.recent[index].attempt for index in indices)
        keys_ms = np.array(
            [
                self._complete_keys(attempt.keys_ms)
                for attempt in selected_attempts
                if attempt.password_version == password_version
            ]
        ).reshape(-1, self.model.key_count, 2)
        if (timings := keys_ms.tobytes()) not in self._encoded_failures:
            self._encoded_failures.clear()
            self._encoded_failures[timings] = self.model.encode(keys_ms)
        return self._encoded_failures[timings]

    def apply_decision(
        self, login: Login, state: UserState, log_seq: int | None
    ) -> UserScoringState:
        """Return the scoring state after `login`, whose decision produced `state`.

        `log_seq` is the profile log entry by which the login was learned, if it was.
        """
        attempt = login.attempt
        self.replay_index.add_attempt(attempt.seq, attempt.keys_ms)
        next_state = replace(self, state=state, recent=(*self.recent, login)[-MAX_RECENT_ATTEMPTS:])
        if log_seq is None:
            return next_state
        latest_keys_ms = np.concatenate([self.latest_keys_ms, attempt.keys_ms[None]])
        return replace(
            next_state,
            position=log_seq,
            first_learned_seq=self.first_learned_seq or attempt.seq,
            latest_keys_ms=latest_keys_ms[-RETURN_IMPUTATION_WINDOW:],
        )

    def apply_stored_login(self, login: Login, log_seq: int | None) -> UserScoringState:
        """As `apply_decision`, with the state that follows from the stored decision."""
        summary = DecisionSummary.from_login(login)
        state = record_attempt(self.state, _to_prior_attempt(summary))
        if log_seq is not None:
            profile = adapt_profile(self.model, self.profile, self.encode(login.attempt.keys_ms))
            state = state._replace(profile=profile)
        return self.apply_decision(login, state, log_seq)


def _to_prior_attempt(summary: DecisionSummary) -> PriorAttempt:
    return PriorAttempt(
        seq=summary.seq,
        risk=summary.score if SPOOFING_REASONS.isdisjoint(summary.reasons) else MAX_RISK,
        verdict=summary.verdict,
        time_s=summary.received_at.timestamp(),
        session=summary.session,
        device=summary.device,
        from_trusted_device=bool(summary.from_trusted_device),
    )
