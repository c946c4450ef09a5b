"""The scoring state of users' own passwords.

Only this module reads secret timings. It attaches them to in-memory copies of logins, which must
never be stored, returned by an operation or logged.

A profile holds logins only: the first `MIN_SCORED_ATTEMPTS` of them serve as its enrolment.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from keyatlas.features.verification.reasons import Reason
from keyatlas.features.verification.user_state import UserScoringState
from model.bundle import PretrainedModel
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.replay import ReplayIndex
from store import credentials, profile_log
from store.attempts import DecisionSummary, Login
from store.credentials import Credential
from store.database import Cursor
from store.profile_log import LATEST_POSITION, ProfileAction, ProfileLogEntry, ProfileSamples

ENTRY_HISTORY_LENGTH = 10
# Of the last `ENTRY_HISTORY_LENGTH` entries. With more, the user does not usually type.
MAX_UNTYPED_ENTRIES = 1
_UNTYPED_REASONS = frozenset({"pasted", "autofilled", "ime", "coarse_clock", "missing"})
# Relative differences are rounded to this step, so that they describe no single key.
TOTALS_STEP_PERCENT = 5


def is_typed(login: Login) -> bool:
    """Return whether the entry came from a keyboard that can be timed, even if it was corrected."""
    return _UNTYPED_REASONS.isdisjoint(login.decision.reasons)


@dataclass(frozen=True, repr=False)
class CredentialHistory:
    """One credential's logins with their timings, and its profile log. Both are oldest first."""

    logins: Sequence[Login]
    entries: Sequence[ProfileLogEntry]

    @classmethod
    def load(cls, cursor: Cursor, user_id: str, credential_seq: int) -> Self:
        """Read the history. A login whose timings were deleted has none."""
        timings = credentials.load_timings(cursor, credential_seq)
        logins = [
            Login(replace(each.attempt, timings=timings.get(each.attempt.seq)), each.decision)
            for each in credentials.list_logins(cursor, user_id, credential_seq)
        ]
        entries = profile_log.list_user_entries(cursor, user_id)
        return cls(logins, [entry for entry in entries if entry.attempt_seq in timings])

    def find_login(self, seq: int) -> Login | None:
        """Return the login `seq` if its timings are stored, or None."""
        timed = (login for login in self.logins if login.attempt.timings)
        return next((login for login in timed if login.attempt.seq == seq), None)

    def list_members(self, position: int = LATEST_POSITION) -> list[Login]:
        """Return the logins that the profile held at the log `position`."""
        actions = {each.attempt_seq: each.action for each in self.entries if each.seq <= position}
        members = [
            login for login in self.logins if actions.get(login.attempt.seq) == ProfileAction.LEARN
        ]
        # After a reset, a review can add a login of the key count that the profile had before.
        return [
            each for each in members if len(each.attempt.keys_ms) == len(members[0].attempt.keys_ms)
        ]

    def build_replay_index(self, key_count: int) -> ReplayIndex:
        """Return an index of the attempts that have `key_count` keys."""
        attempts = [login.attempt for login in self._select_by_key_count(key_count)]
        keys_ms = np.array([each.keys_ms for each in attempts]).reshape(-1, key_count, 2)
        return ReplayIndex(np.array([each.seq for each in attempts], np.int64), keys_ms)

    def build_scoring_state(
        self,
        position: int = LATEST_POSITION,
        before_seq: int = LATEST_POSITION,
        weights_version: int | None = None,
    ) -> UserScoringState | None:
        """Return the state at the log `position`, before the attempt `before_seq`.

        Return None if the profile then had too few attempts. `weights_version` defaults to the
        comparator's latest.
        """
        members = [login.attempt for login in self.list_members(position)]
        if len(members) < MIN_SCORED_ATTEMPTS:
            return None
        key_count = len(members[0].keys_ms)
        samples = ProfileSamples(
            seq=np.array([each.seq for each in members], np.int64),
            user_id=np.array([each.user_id for each in members], np.str_),
            learned=np.arange(len(members)) >= MIN_SCORED_ATTEMPTS,
            sitting=np.zeros(len(members), np.int64),
            keys_ms=np.array([each.keys_ms for each in members]),
        )
        scored = [
            login
            for login in self._select_by_key_count(key_count)
            if login.decision.score is not None and login.attempt.seq < before_seq
        ]
        state = UserScoringState.build(
            PretrainedModel(key_count)
            if weights_version is None
            else PretrainedModel(key_count, weights_version),
            samples,
            max(entry.seq for entry in self.entries if entry.seq <= position),
            scored,
            self.build_replay_index(key_count),
            [DecisionSummary.from_login(login) for login in scored],
        )
        # The enrolment consists of logins too, so re-derivation ends when the first one expires.
        return replace(state, first_learned_seq=members[0].seq) if state else None

    def compute_relative_totals(self, seq: int, position: int) -> tuple[int, int] | None:
        """Return how much longer login `seq` took, and its keys were held, than usual.

        Both are rounded percentages, which reveal neither a duration nor the key count. Return None
        if the timings were deleted.
        """
        login, members = self.find_login(seq), self.list_members(position)
        if login is None or not members:
            return None
        keys_ms = np.array([each.attempt.keys_ms for each in (login, *members)])
        totals_ms = np.c_[np.ptp(keys_ms, axis=(1, 2)), np.diff(keys_ms).sum(axis=(1, 2))].clip(
            min=1
        )
        percent = 100 * (totals_ms[0] / np.median(totals_ms[1:], axis=0) - 1)
        duration, hold = (
            TOTALS_STEP_PERCENT * round(each / TOTALS_STEP_PERCENT) for each in percent
        )
        return duration, hold

    def _select_by_key_count(self, key_count: int) -> list[Login]:
        return [login for login in self.logins if len(login.attempt.keys_ms) == key_count]


@dataclass(repr=False)
class CredentialScoringState:
    """What the next login with one credential is decided against.

    `key_count` is None until the profile has an attempt. `typed_flags` holds `is_typed` of the
    latest logins, oldest first.
    """

    key_count: int | None = None
    scoring: UserScoringState | None = None
    typed_flags: tuple[bool, ...] = ()

    @classmethod
    def from_history(cls, history: CredentialHistory) -> Self:
        """Return the state after all of `history`."""
        members = history.list_members()
        return cls(
            len(members[0].attempt.keys_ms) if members else None,
            history.build_scoring_state(),
            tuple(map(is_typed, history.logins[-ENTRY_HISTORY_LENGTH:])),
        )

    def list_untyped_entry_reasons(self) -> list[str]:
        """Return `usually_typed` if the user is protected and nearly always types, else nothing."""
        usually_types = (
            self.scoring is not None and self.typed_flags.count(False) <= MAX_UNTYPED_ENTRIES
        )
        return [Reason.USUALLY_TYPED] * usually_types

    def record_entry(self, login: Login) -> None:
        """Add `login` to `typed_flags`."""
        self.typed_flags = (*self.typed_flags, is_typed(login))[-ENTRY_HISTORY_LENGTH:]


class CredentialCache:
    """Each user's active credentials and their states. It requires the database write lock."""

    def __init__(self) -> None:
        self._credentials: dict[str, list[Credential]] = {}
        self._states: dict[str, dict[int, CredentialScoringState]] = {}

    def get_credentials(self, cursor: Cursor, user_id: str) -> list[Credential]:
        """Return the user's active credentials, loading them on a miss."""
        if user_id not in self._credentials:
            self._credentials[user_id] = credentials.list_active_credentials(cursor, user_id)
        return self._credentials[user_id]

    def get_state(
        self, cursor: Cursor, user_id: str, credential_seq: int
    ) -> CredentialScoringState:
        """Return the credential's state, building it on a miss. The caller updates it in place."""
        states = self._states.setdefault(user_id, {})
        if credential_seq not in states:
            history = CredentialHistory.load(cursor, user_id, credential_seq)
            states[credential_seq] = CredentialScoringState.from_history(history)
        return states[credential_seq]

    def invalidate(self, user_ids: Iterable[str]) -> None:
        """Remove all that is cached about `user_ids`."""
        for user_id in user_ids:
            self._credentials.pop(user_id, None)
            self._states.pop(user_id, None)
