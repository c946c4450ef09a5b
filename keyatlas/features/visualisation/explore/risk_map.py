"""The risk map of one user: their risk over the space of timings, and a path of logins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from keyatlas.core.errors import ConflictError
from keyatlas.core.jobs.runner import Job
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.verification.user_state import to_thresholds
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import (
    ExploredAttempt,
    build_attempt_views,
    encode_attempts,
    require_user_id,
    require_visible_attempts,
)
from keyatlas.features.visualisation.explore.jobs import map_risk, round_to_list
from keyatlas.features.visualisation.explore.polling import ViewStatus, poll_view, run_in_worker
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.profile import score
from store import profile_log


@dataclass(frozen=True)
class RiskMap:
    """`risks` has a row per `y` and a column per `x`. All risks are by the current profile.

    `path` is oldest first, and `path_positions` and `path_risks` have an entry for each attempt.
    """

    x: list[float]
    y: list[float]
    risks: list[list[float]]
    accept_up_to: float
    flag_above: float
    genuine_positions: list[list[float]]
    path: list[ExploredAttempt]
    path_positions: list[list[float]]
    path_risks: list[float]


def poll_risk_map(
    context: VisualisationContext, name: str, seqs: Sequence[int]
) -> ViewStatus[RiskMap]:
    """Return the status of the risk map of `name` with the attempts `seqs` as its path."""
    config = context.config
    user_id = require_user_id(config, name)
    with context.database.read() as cursor:
        revision = profile_log.get_profile_revision(cursor, user_id, max(seqs, default=0))
    key = (RiskMap, user_id, frozenset(seqs), revision, config.thresholds.version)
    return poll_view(context, key, partial(_build_risk_map, context, user_id, seqs))


def _build_risk_map(
    context: VisualisationContext, user_id: str, seqs: Sequence[int], job: Job
) -> RiskMap:
    state_cache, config = context.get_state_cache(), context.config
    with context.database.read() as cursor:
        profile = state_cache.get_profiles(cursor, [user_id]).get(user_id)
        batch = require_visible_attempts(cursor, config, seqs)
        features = encode_attempts(cursor, config, state_cache.model, batch)
        path = build_attempt_views(cursor, config, batch)
    if profile is None:
        raise ConflictError(
            f"A risk map needs {MIN_ENROLMENT_ATTEMPTS} enrolment attempts. "
            "The People page shows this person's progress."
        )
    files = ModelFiles.from_version(context.data_directory, state_cache.version)
    optmap = run_in_worker(context, job, map_risk, files, profile, features.durations_ms)
    path_risks = score(state_cache.model, profile, features) if path else np.empty(0)
    return RiskMap(
        x=round_to_list(optmap.grid.x),
        y=round_to_list(optmap.grid.y),
        risks=round_to_list(optmap.risks, 1),
        accept_up_to=config.thresholds.accept,
        flag_above=to_thresholds(config.thresholds).compute_flag_threshold(profile.maturity),
        genuine_positions=round_to_list(optmap.genuine_positions),
        path=path,
        path_positions=round_to_list(optmap.path_positions),
        path_risks=round_to_list(path_risks, 1),
    )
