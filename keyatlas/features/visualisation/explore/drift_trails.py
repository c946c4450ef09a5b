"""The trails of one user's typing over time, among the enrolment of other users."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np

from keyatlas.core.errors import ConflictError
from keyatlas.core.jobs.runner import Job
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import (
    encode_attempts,
    find_doubtful_rows,
    require_user_id,
    require_visible_attempts,
)
from keyatlas.features.visualisation.explore.jobs import project_drift, round_to_list
from keyatlas.features.visualisation.explore.polling import ViewStatus, poll_view, run_in_worker
from model.enrolment import group_rows_by_label
from model.projections.bundling import bundle_trails
from model.projections.drift import MIN_DRIFT_ATTEMPTS
from model.projections.trails import select_evenly_spaced

MAX_REFERENCE_USERS = 7
REFERENCE_ATTEMPTS_PER_USER = 16


@dataclass(frozen=True)
class DriftFrame:
    """One period. `distance` is from the first period's centroid, in RMS radii of that period."""

    first_at: datetime
    last_at: datetime
    enrolment_count: int
    login_count: int
    distance: float
    positions: list[list[float]]


@dataclass(frozen=True)
class DriftTrails:
    """A frame's `positions` are `trail_count` attempts of its period, as many of the first period,
    and then one for each of `reference_users`. `bundled` holds the trails' control points by frame.
    """

    trail_count: int
    reference_users: list[str]
    frames: list[DriftFrame]
    bundled: list[list[list[float]]]


def poll_drift_trails(
    context: VisualisationContext, name: str, seqs: Sequence[int]
) -> ViewStatus[DriftTrails]:
    """Return the status of the drift of `name` within the sample `seqs`."""
    user_id = require_user_id(context.config, name)
    key = (DriftTrails, user_id, frozenset(seqs))
    return poll_view(context, key, partial(_build_drift_trails, context, user_id, seqs))


def _build_drift_trails(
    context: VisualisationContext, user_id: str, seqs: Sequence[int], job: Job
) -> DriftTrails:
    model, config = context.get_state_cache().model, context.config
    with context.database.read() as cursor:
        batch = require_visible_attempts(cursor, config, seqs)
        batch = batch.take(~find_doubtful_rows(cursor, batch))
        embeddings = encode_attempts(cursor, config, model, batch).embedding
    rows_by_user = group_rows_by_label(batch.user_id)
    user_rows = rows_by_user.pop(user_id, np.empty(0, np.intp))
    if len(user_rows) < MIN_DRIFT_ATTEMPTS:
        raise ConflictError(
            f"Drift needs {MIN_DRIFT_ATTEMPTS} enrolment attempts or accepted logins, "
            f"and this person has {len(user_rows)}."
        )
    reference_rows = [
        row
        for rows in list(rows_by_user.values())[:MAX_REFERENCE_USERS]
        for row in select_evenly_spaced(rows, REFERENCE_ATTEMPTS_PER_USER)
    ]
    drift = run_in_worker(
        context, job, project_drift, embeddings[user_rows], embeddings[reference_rows]
    )
    periods = [batch.take(user_rows[rows]) for rows in drift.periods]
    frames = [
        DriftFrame(
            first_at=datetime.fromtimestamp(period.received_s.min(), UTC),
            last_at=datetime.fromtimestamp(period.received_s.max(), UTC),
            enrolment_count=int((~period.is_login).sum()),
            login_count=int(period.is_login.sum()),
            distance=float(distance),
            positions=round_to_list(layout),
        )
        for period, distance, layout in zip(periods, drift.distances, drift.layouts, strict=True)
    ]
    bundled = bundle_trails(drift.layouts[:, : drift.trail_count], np.zeros(drift.trail_count))
    names = [config.names[batch.user_id[row]] for row in reference_rows]
    return DriftTrails(drift.trail_count, names, frames, round_to_list(bundled))
