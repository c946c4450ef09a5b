"""The operations behind the Map page: close-ups, background layers and playback."""

from collections.abc import Callable, Hashable
from datetime import datetime
from functools import partial

from keyatlas.core.errors import ConflictError
from keyatlas.core.jobs.runner import JobStatus
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.validation import check_period
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.verification.user_state import USER_BATCH_SIZE
from keyatlas.features.visualisation.cache_key import compute_cache_key
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.map.close_up import CloseUp, build_close_up
from keyatlas.features.visualisation.map.jobs import (
    BackgroundLayers,
    compute_attempts_per_user,
    render_layers,
)
from keyatlas.features.visualisation.map.playback import Playback, build_playback
from model.enrolment import group_rows_by_label
from model.profile import Profile
from model.progress import Progress
from store import attempts, profile_log

EMPTY_MAP_MESSAGE = "Nobody is on the map yet, so there is nothing to draw a background for."


@operation(STAFF)
def list_mapped_users(context: VisualisationContext, actor: Actor) -> dict[str, str]:
    """Return the ids of the monitored users by name, in alphabetical order."""
    config = context.config
    ids_by_name = {
        config.names[user.id]: user.id
        for user in config.users.values()
        if not get_ineligibility_reason(user)
    }
    return {name: ids_by_name[name] for name in sorted(ids_by_name, key=str.casefold)}


@operation(STAFF)
def prepare_close_up(
    context: VisualisationContext, actor: Actor, name: str, *, up_to_seq: int, retry: bool = False
) -> JobStatus[CloseUp]:
    """Start computing the close-up of `name` unless it is cached, and return the job's status.

    Logins after `up_to_seq` do not invalidate the cached result. Other profile changes do.
    """
    user = context.config.get_user(name)
    if get_ineligibility_reason(user):
        raise ConflictError(f"{name!r} is not monitored at present, so is not on the map.")
    with context.database.read() as cursor:
        latest = attempts.list_latest_logins(cursor, 1, user_id=user.id, before_seq=up_to_seq + 1)
        revision = profile_log.get_profile_revision(cursor, user.id, up_to_seq)
    key = (user.id, revision, *(login.attempt.seq for login in latest))
    return _get_or_start_job(context, key, partial(build_close_up, context, user.id), retry=retry)


@operation(STAFF)
def prepare_layers(
    context: VisualisationContext, actor: Actor, *, retry: bool = False
) -> JobStatus[BackgroundLayers]:
    """Start computing the background layers unless they are cached, and return the job's status.

    The job starts only when every outline has been computed.
    """
    atlas = context.atlases.get_atlas(named=False)
    if atlas.pending:
        return JobStatus("Drawing the outlines")
    hues = {cluster.id: cluster.hue or 0 for cluster in atlas.clusters}
    if not hues:
        raise ConflictError(EMPTY_MAP_MESSAGE)
    work = partial(_compute_layers, context, hues)
    return _get_or_start_job(context, frozenset(hues.items()), work, retry=retry)


@operation(STAFF)
def read_playback(
    context: VisualisationContext,
    actor: Actor,
    start: datetime,
    end: datetime,
    name: str | None = None,
) -> Playback:
    """Return the logins from `start` to `end`, only those that claimed `name` if it is given."""
    check_period(start, end)
    user_id = None if name is None else context.config.get_user(name).id
    return build_playback(context, context.outlines, start, end, user_id)


def _get_or_start_job[Result](
    context: VisualisationContext, key: Hashable, work: Callable[[Progress], Result], *, retry: bool
) -> JobStatus[Result]:
    version = (compute_cache_key(context), context.config.thresholds.version)
    return context.map_jobs.get_or_start(key, work, version=version, retry=retry)


def _compute_layers(
    context: VisualisationContext, hues: dict[str, int], progress: Progress
) -> BackgroundLayers:
    user_ids = sorted(hues)
    state_cache, attempts_per_user = (
        context.get_state_cache(),
        compute_attempts_per_user(len(user_ids)),
    )
    profiles: dict[str, Profile] = {}
    latest_keys_ms = {}
    for start in range(0, len(user_ids), USER_BATCH_SIZE):
        progress("Gathering attempts", 0.1 * start / len(user_ids))
        batch_ids = user_ids[start : start + USER_BATCH_SIZE]
        with context.database.read() as cursor:
            profiles |= state_cache.get_profiles(cursor, batch_ids)
            samples = profile_log.load_profile_samples(
                cursor, state_cache.version.password_version, batch_ids
            )
        for user_id, rows in group_rows_by_label(samples.user_id).items():
            if user_id in profiles:
                latest_keys_ms[user_id] = samples.keys_ms[rows[-attempts_per_user:]]
    if not latest_keys_ms:
        raise ConflictError(EMPTY_MAP_MESSAGE)
    return run_in_subprocess(
        render_layers,
        ModelFiles.from_version(context.data_directory, state_cache.version),
        profiles,
        latest_keys_ms,
        hues,
        context.config.thresholds.accept,
        progress=progress,
        background=context.serving,
        cancelled=context.closing,
    )
