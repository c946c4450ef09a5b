"""The users' outlines under the current model, refreshed by a background thread.

The thread runs only while the cache is being read. It uses snapshots, and never the write lock.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keyatlas.core.errors import KeyatlasError
from keyatlas.core.jobs.runner import JobRunner
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.reasons import SPOOFING_REASONS
from keyatlas.features.verification.state_cache import UserStateCache
from keyatlas.features.visualisation.map.schemas import Atlas, Cluster, Position
from model.arrays import Floats
from model.mapping.outline import Outline, compute_outline
from model.profile import Profile
from model.projector import Projector
from model.verdict import Verdict
from store import activity
from store.attempts import Decision

USER_BATCH_SIZE = 25
POLL_INTERVAL_S = 1.0
RETRY_DELAY_S = 30.0
# A few adaptations barely move an outline, and each refresh is sent to every open page.
MIN_ADAPTATIONS_FOR_REFRESH = 5
REFRESH_INTERVAL_S = 30.0
DECIMALS = 2
MAX_CLOUD_POINTS = 20_000  # of all users together
MIN_CLOUD_SIZE = 10
MAX_USERS_WITH_IMPOSTORS = 4
IMPOSTOR_COUNT = 400
REFRESH_JOB = "outlines"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class UserOutline:
    """One user's cached outline, in model and in API form."""

    # The profile's unit-length centroid. Keeping the whole profile would double the memory used.
    centroid: Floats
    outline: Outline
    cluster: Cluster


@dataclass
class _CacheState:
    """The state for one model. `outlines` is replaced, never mutated, so reads need no lock."""

    model_id: str | None
    outlines: dict[str, UserOutline] = field(default_factory=dict)
    impostors: list[Position] = field(default_factory=list)
    projector: Projector | None = None  # replaced whenever a new user's cloud changes
    log_position: int = 0
    accept: float = 0.0
    pending_adaptations: Counter[str] = field(default_factory=Counter)
    refreshed_at: float = field(default_factory=time.monotonic)
    pending: int = 0


class OutlineCache:
    """Outlines by user id. A new model or accept threshold invalidates all of them.

    A retraction refreshes one user's at once, and adaptations every `REFRESH_INTERVAL_S`.
    """

    def __init__(self, context: VerificationContext) -> None:
        self._context = context
        self._state = _CacheState(None)
        # Not a daemon: the interpreter can abort if it exits while a thread is in native code.
        self._jobs = JobRunner(context.closing, daemon=False)
        self._next_poll_at = 0.0
        self._revision = 0
        self._lock = threading.Lock()

    def get_revision(self) -> int:
        """Return a counter that changes with any outline, and start a refresh if one is due."""
        self._poll()
        return self._revision

    def get_atlas(self) -> Atlas:
        """Return the outlines computed so far, without names and without blocking."""
        state = self._poll()
        revision = self._revision
        outlines = self.get_user_outlines().values()
        user_count = len(outlines) + state.pending
        cloud_size = max(MIN_CLOUD_SIZE, MAX_CLOUD_POINTS // max(1, user_count))
        clusters = [
            replace(each.cluster, cloud=_to_positions(each.outline.cloud[-cloud_size:]))
            for each in outlines
        ]
        impostors = state.impostors if 0 < user_count <= MAX_USERS_WITH_IMPOSTORS else []
        return Atlas(state.model_id, revision, clusters, state.pending, impostors)

    def get_user_outlines(self) -> dict[str, UserOutline]:
        """Return the outlines by user id, excluding erased and unmonitored users immediately."""
        users = self._context.config.users
        return {
            user_id: each
            for user_id, each in self._poll().outlines.items()
            if not get_ineligibility_reason(users.get(user_id))
        }

    def is_false_neighbour(self, decision: Decision) -> bool:
        """Return whether `decision` is flagged for its rhythm but inside the claimed outline."""
        # A replay or a script is flagged wherever it lands, so it is no projection error.
        if decision.verdict != Verdict.FLAGGED or SPOOFING_REASONS.intersection(decision.reasons):
            return False
        state = self._state
        entry = state.outlines.get(decision.user_id or "")
        if entry is None or state.model_id != decision.model_id or None in (decision.x, decision.y):
            return False
        return bool(entry.outline.contains(np.array([[decision.x, decision.y]]))[0])

    def wait_until_complete(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s` for the initial outlines, and return whether all are computed."""
        state = self._poll()
        if state.pending:
            self._jobs.wait(REFRESH_JOB, timeout_s)
        return not state.pending

    def _poll(self) -> _CacheState:
        with self._lock:
            config = self._context.config
            model_id = config.model.id if config.model else None
            if self._state.model_id != model_id:
                self._state = _CacheState(model_id, pending=len(config.users) if model_id else 0)
                self._revision += 1
                self._next_poll_at = 0.0
            is_idle = self._jobs.get_status(REFRESH_JOB).stage is None
            if model_id and is_idle and time.monotonic() >= self._next_poll_at:
                self._next_poll_at = time.monotonic() + POLL_INTERVAL_S
                state = self._state
                self._jobs.start(REFRESH_JOB, lambda _job: self._run_refresh(state))
            return self._state

    def _run_refresh(self, state: _CacheState) -> None:
        try:
            state_cache = self._context.get_state_cache()
            if state_cache.version.id == state.model_id:
                self._refresh(state, state_cache)
        except Exception as error:
            self._next_poll_at = time.monotonic() + RETRY_DELAY_S
            # A corrupt model is already reported by the logins that it leaves unscored.
            if not (self._context.closing.is_set() or isinstance(error, KeyatlasError)):
                logger.exception("Failed to compute the outlines for model_id=%s", state.model_id)
        if state.pending:
            state.pending = 0
            self._revision += 1

    def _refresh(self, state: _CacheState, state_cache: UserStateCache) -> None:
        self._context.update_map()
        model = state_cache.model
        has_new_projector = model.projector is not state.projector
        if has_new_projector:
            state.impostors = _to_positions(model.project(model.cohort[:IMPOSTOR_COUNT]))
        accept = self._context.config.thresholds.accept
        if state.accept != accept:
            # An outline is an acceptance region, so a new threshold invalidates all of them.
            state.accept, state.log_position = accept, 0
        with self._context.database.read() as cursor:
            changes = activity.list_profile_changes_after(cursor, state.log_position)
        users = self._context.config.users
        if state.outlines.keys() - users.keys():
            state.outlines = {
                user_id: each for user_id, each in state.outlines.items() if user_id in users
            }
        adaptations = state.pending_adaptations + Counter({c.user_id: c.added for c in changes})
        stale_ids = [
            change.user_id
            for change in changes
            if change.retracted or change.user_id not in state.outlines or not state.log_position
        ]
        if has_new_projector:
            stale_ids += [key for key, each in state.outlines.items() if each.cluster.newcomer]
        if time.monotonic() - state.refreshed_at >= REFRESH_INTERVAL_S:
            state.refreshed_at = time.monotonic()
            stale_ids += [
                user_id
                for user_id, count in adaptations.items()
                if count >= MIN_ADAPTATIONS_FOR_REFRESH
            ]
        stale_ids, previous = list(dict.fromkeys(stale_ids)), state.outlines
        for start in range(0, len(stale_ids), USER_BATCH_SIZE):
            started_at = time.monotonic()
            remaining_ids = stale_ids[start + USER_BATCH_SIZE :]
            self._update_outlines(
                state, state_cache, stale_ids[start : start + USER_BATCH_SIZE], len(remaining_ids)
            )
            # A 50% duty cycle leaves CPU time for logins.
            pause_s = (
                time.monotonic() - started_at if remaining_ids and self._context.serving else 0
            )
            if self._context.closing.wait(pause_s) or self._state is not state:
                return
        if any(user_id in previous or user_id in state.outlines for user_id in stale_ids):
            self._revision += 1
        for user_id in stale_ids:
            adaptations.pop(user_id, None)
        state.pending_adaptations, state.projector = adaptations, model.projector
        state.log_position = max([state.log_position, *(change.position for change in changes)])

    def _update_outlines(
        self,
        state: _CacheState,
        state_cache: UserStateCache,
        user_ids: Sequence[str],
        remaining_count: int,
    ) -> None:
        with self._context.database.read() as cursor:
            profiles = state_cache.get_profiles(cursor, user_ids)
        outlines = dict(state.outlines)
        for user_id in user_ids:
            if user_id in profiles:
                outlines[user_id] = _build_user_outline(
                    state_cache, user_id, profiles[user_id], state.accept
                )
            else:
                outlines.pop(user_id, None)
        state.outlines = outlines
        if state.pending and remaining_count:
            # The initial outlines are published batch by batch.
            state.pending = remaining_count
            self._revision += 1


def list_anonymous_clusters(atlas: Atlas, own_user_id: str) -> list[Cluster]:
    """Return the clusters as `own_user_id` may see them: no other user's name, id or order."""
    clusters = sorted(atlas.clusters, key=lambda each: each.centre)
    return [
        replace(each, id="own", label="You")
        if each.id == own_user_id
        else replace(each, id=f"other-{index}")
        for index, each in enumerate(clusters)
    ]


def _build_user_outline(
    state_cache: UserStateCache, user_id: str, profile: Profile, accept: float
) -> UserOutline:
    outline = compute_outline(state_cache.model, profile, profile.template.features, accept)
    [centre] = _to_positions(outline.centre[None])
    polygons = [_to_positions(polygon) for polygon in outline.polygons]
    is_new = user_id not in state_cache.version.trained_on
    cluster = Cluster(user_id, None, centre, polygons, newcomer=is_new)
    return UserOutline(profile.centroid / np.linalg.norm(profile.centroid), outline, cluster)


def _to_positions(points: Floats) -> list[Position]:
    return [(x, y) for x, y in points.astype(np.float64).round(DECIMALS).tolist()]
