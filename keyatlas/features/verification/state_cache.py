"""A loaded model, and the cache of each user's scoring state under it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.verification.new_user_clouds import NewUserClouds
from keyatlas.features.verification.user_state import (
    NO_ROWS,
    UserScoringState,
    load_profiles,
    load_replay_indexes,
)
from model.bundle import AnyModel, Model, PretrainedModel
from model.enrolment import group_rows_by_label
from model.profile import Profile
from model.verdict import MAX_RECENT_ATTEMPTS
from store import attempts, profile_log
from store.attempts import Attempt, Login
from store.cluster import WritePosition
from store.configuration import Password
from store.database import Cursor, Database
from store.models import ModelVersion
from store.profile_log import LATEST_POSITION, ProfileAction, ProfileLogEntry
from store.rows import get_last_seq

NO_MODEL_MESSAGE = "No model has been trained yet. Enrol someone, then run `keyatlas train`."


@dataclass(frozen=True)
class _PreloadedState:
    """A user's state as of attempt `attempt_seq` and profile log entry `log_seq`."""

    state: UserScoringState | None
    attempt_seq: int
    log_seq: int


class UserStateCache:
    """The scoring model of one password, with a `UserScoringState` for each user scored.

    `scoring_model` is the trained `version`, or the pretrained comparator if that is None. The
    attributes, `preload` and `get_profiles` are safe in any thread. The other methods require the
    database write lock.
    """

    def __init__(
        self, data_directory: DataDirectory, password: Password, version: ModelVersion | None
    ) -> None:
        self.password = password
        self.model_id = version.id if version else None
        self._pretrained_model = PretrainedModel(password.key_count)
        self._clouds = (
            NewUserClouds(ModelFiles.from_version(data_directory, version).load(), version)
            if version
            else None
        )
        self._version = version
        self._states: dict[str, UserScoringState | None] = {}
        self._preloaded: dict[str, _PreloadedState] = {}

    @property
    def scoring_model(self) -> AnyModel:
        """The model that scores. `update_map` replaces it with one that differs in its map only."""
        return self._clouds.model if self._clouds else self._pretrained_model

    @property
    def version(self) -> ModelVersion:
        """The trained model's record. Raise `ConflictError` if there is none."""
        if self._version is None:
            raise ConflictError(NO_MODEL_MESSAGE)
        return self._version

    @property
    def model(self) -> Model:
        """The trained model. Raise `ConflictError` if there is none."""
        if self._clouds is None:
            raise ConflictError(NO_MODEL_MESSAGE)
        return self._clouds.model

    def update_map(self, database: Database, user_ids: Iterable[str]) -> None:
        """Give a cloud to each of `user_ids` who enrolled after training. Safe in any thread."""
        if self._clouds:
            self._clouds.update(database, user_ids)

    def is_for(self, password: Password, version: ModelVersion | None) -> bool:
        """Return whether the cache was built for `password` and the trained model `version`."""
        return self.password == password and self.model_id == (version.id if version else None)

    def get_state(self, cursor: Cursor, user_id: str) -> UserScoringState | None:
        """Return the user's state, building it on a miss. Return None if they are enrolling."""
        if user_id in self._preloaded:
            # Update all preloaded users together, to avoid separate queries for each.
            for preloaded_id, state in self._compute_updated_states(
                cursor, dict(self._preloaded)
            ).items():
                if state:
                    self._states.setdefault(preloaded_id, state)
                self._preloaded.pop(preloaded_id, None)
        if user_id not in self._states:
            self._states[user_id] = self._build_states(cursor, [user_id])[user_id]
        return self._states[user_id]

    def put(self, user_id: str, state: UserScoringState) -> None:
        """Replace the user's cached state."""
        self._states[user_id] = state

    def invalidate(self, user_ids: Iterable[str]) -> None:
        """Remove the cached and preloaded states of `user_ids`."""
        for user_id in user_ids:
            self._states.pop(user_id, None)
            self._preloaded.pop(user_id, None)

    def list_cached_user_ids(self) -> list[str]:
        """Return the ids of the users in the cache, excluding those only preloaded."""
        return list(self._states)

    def has_user(self, user_id: str) -> bool:
        """Return whether the user's state is cached or preloaded."""
        return user_id in self._states or user_id in self._preloaded

    def preload(self, snapshot: Cursor, user_ids: Sequence[str]) -> None:
        """Build the states of `user_ids` from `snapshot`, without blocking logins."""
        last_seqs = get_last_seq(snapshot, Attempt), get_last_seq(snapshot, ProfileLogEntry)
        for user_id, state in self._build_states(snapshot, user_ids).items():
            if user_id not in self._states:
                self._preloaded[user_id] = _PreloadedState(state, *last_seqs)

    def refresh_preloaded(self, snapshot: Cursor) -> None:
        """Apply the logins stored since `preload`. Call it only before the cache is in use."""
        last_seqs = get_last_seq(snapshot, Attempt), get_last_seq(snapshot, ProfileLogEntry)
        updated_states = self._compute_updated_states(snapshot, dict(self._preloaded)).items()
        self._preloaded = {
            user_id: _PreloadedState(state, *last_seqs) for user_id, state in updated_states
        }

    def apply_remote_logins(
        self, snapshot: Cursor, user_ids: Iterable[str], since: WritePosition, until: WritePosition
    ) -> None:
        """Advance the states of `user_ids` from `since` to `until`, the position of `snapshot`."""
        outdated = {}
        for user_id in user_ids:
            preloaded = self._preloaded.get(user_id)
            if user_id in self._states:
                state = self._states.pop(user_id)
                outdated[user_id] = _PreloadedState(state, since.attempt_seq, since.log_seq)
            # One from a later snapshot must stay preloaded, or a login would be applied twice.
            elif (
                preloaded
                and preloaded.attempt_seq <= until.attempt_seq
                and preloaded.log_seq <= until.log_seq
            ):
                outdated[user_id] = preloaded
        if outdated:
            self.invalidate(outdated)
            updated_states = self._compute_updated_states(snapshot, outdated).items()
            self._states.update((user_id, state) for user_id, state in updated_states if state)

    def get_profiles(self, snapshot: Cursor, user_ids: Sequence[str]) -> dict[str, Profile]:
        """Return the trained model's profiles by user id, each as of `snapshot` or newer."""
        cached = {}
        positions = profile_log.get_log_positions(snapshot, user_ids)
        for user_id, position in positions.items():
            preloaded = self._preloaded.get(user_id)
            state = preloaded.state if preloaded else self._states.get(user_id)
            if state and state.position >= position and isinstance(state.profile, Profile):
                cached[user_id] = state.profile
        missing_ids = [user_id for user_id in positions if user_id not in cached]
        return cached | load_profiles(
            snapshot, self.model, self.version.password_version, missing_ids
        )

    def _compute_updated_states(
        self, cursor: Cursor, preloaded: dict[str, _PreloadedState]
    ) -> dict[str, UserScoringState | None]:
        user_ids = list(preloaded)
        attempt_seq = min(
            (each.attempt_seq for each in preloaded.values()), default=LATEST_POSITION
        )
        log_seq = min((each.log_seq for each in preloaded.values()), default=LATEST_POSITION)
        logins, entries = defaultdict(list), defaultdict(list)
        for login in attempts.list_logins_for_users(cursor, user_ids, attempt_seq):
            if login.attempt.seq > preloaded[user_id := login.attempt.user_id or ""].attempt_seq:
                logins[user_id].append(login)
        for entry in profile_log.list_entries_for_users(cursor, user_ids, log_seq):
            if entry.seq > preloaded[entry.user_id].log_seq:
                entries[entry.user_id].append(entry)
        return {
            user_id: _apply_logins(preloaded[user_id].state, logins[user_id], entries[user_id])
            for user_id in user_ids
        }

    def _build_states(
        self, cursor: Cursor, user_ids: Sequence[str]
    ) -> dict[str, UserScoringState | None]:
        password_version = self.password.version
        samples = profile_log.load_profile_samples(cursor, password_version, user_ids)
        rows = group_rows_by_label(samples.user_id)
        positions = profile_log.get_log_positions(cursor, user_ids)
        recent_logins = attempts.list_latest_scored_logins(cursor, user_ids, MAX_RECENT_ATTEMPTS)
        decisions = defaultdict(list)
        for summary in attempts.list_latest_decisions_by_device(
            cursor, user_ids, MAX_RECENT_ATTEMPTS
        ):
            decisions[summary.user_id].append(summary)
        replay_indexes = load_replay_indexes(
            cursor, password_version, self.scoring_model.key_count, user_ids
        )
        return {
            user_id: UserScoringState.build(
                self.scoring_model,
                samples.take(rows.get(user_id, NO_ROWS)),
                positions.get(user_id, 0),
                [login for login in recent_logins if login.decision.user_id == user_id],
                replay_indexes[user_id],
                decisions[user_id],
            )
            for user_id in user_ids
        }


def _apply_logins(
    state: UserScoringState | None, logins: Sequence[Login], entries: list[ProfileLogEntry]
) -> UserScoringState | None:
    """Return `state` after `logins`, or None if any other change means it must be rebuilt."""
    if state is None:
        return None
    for login in logins:
        attempt = login.attempt
        if attempt.timings is None:
            continue
        if login.decision.score is None:
            return None
        log_seq = None
        if entries and (entries[0].action, entries[0].attempt_seq) == (
            ProfileAction.LEARN,
            attempt.seq,
        ):
            log_seq = entries.pop(0).seq
        state = state.apply_stored_login(login, log_seq)
    return None if entries else state
