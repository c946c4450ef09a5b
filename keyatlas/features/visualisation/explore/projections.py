"""Runs and caches requested projections: fast methods in process, and slow ones in a subprocess."""

from functools import partial

import numpy as np
lazy from sklearn.metrics import euclidean_distances

from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.jobs.runner import Job
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import (
    encode_attempts,
    find_doubtful_rows,
    require_visible_attempts,
)
from keyatlas.features.visualisation.explore.catalogue import (
    METHODS,
    MIN_PROJECTED_ATTEMPTS,
    ProjectionRequest,
)
from keyatlas.features.visualisation.explore.jobs import Projection, project_and_measure
from keyatlas.features.visualisation.explore.polling import ViewStatus, poll_view, run_in_worker
from model.arrays import Floats
from model.projections.methods import UNLABELLED, ProjectionSettings


def poll_projection(
    context: VisualisationContext, request: ProjectionRequest
) -> ViewStatus[Projection]:
    """Return the status of the job for `request`. A fast method runs in the calling thread."""
    _validate_request(request)
    is_slow = METHODS[request.method].is_slow
    work = partial(_project_in_subprocess if is_slow else _project_in_process, context, request)
    return poll_view(context, request, work, inline=not is_slow)


def _project_in_process(
    context: VisualisationContext, request: ProjectionRequest, job: Job
) -> Projection:
    with context.projection_lock:
        return project_and_measure(request.method, *_load_inputs(context, request), job)


def _project_in_subprocess(
    context: VisualisationContext, request: ProjectionRequest, job: Job
) -> Projection:
    inputs = _load_inputs(context, request)
    return run_in_worker(context, job, project_and_measure, request.method, *inputs)


def _validate_request(request: ProjectionRequest) -> None:
    if request.method not in METHODS:
        raise InvalidInputError(
            f"method must be one of {', '.join(METHODS)}, not {request.method!r}."
        )
    if (attempt_count := len(set(request.attempts))) < MIN_PROJECTED_ATTEMPTS:
        raise InvalidInputError(
            f"A projection needs {MIN_PROJECTED_ATTEMPTS} attempts or more, not {attempt_count}."
        )


def _load_inputs(
    context: VisualisationContext, request: ProjectionRequest
) -> tuple[Floats, ProjectionSettings]:
    model, config = context.get_state_cache().model, context.config
    with context.database.read() as cursor:
        batch = require_visible_attempts(cursor, config, request.attempts)
        features = encode_attempts(cursor, config, model, batch)
        is_doubtful = find_doubtful_rows(cursor, batch)
    points, other_space = features.embedding, features.timings
    if request.space == "timings":
        points, other_space = other_space, points

    # A doubtful login may be an impostor's, so its claimed user is no label.
    _, labels = np.unique(batch.user_id, return_inverse=True)
    labels[is_doubtful] = UNLABELLED
    has_two_users = len(set(labels.tolist()) - {UNLABELLED}) > 1
    if METHODS[request.method].is_supervised and not has_two_users:
        raise ConflictError(
            f"The {request.method} method needs enrolment or accepted logins of at least "
            "two people. Choose another task, or more attempts."
        )
    dissimilarities = None
    if request.method == "weighted PCA":
        is_selected = np.isin(batch.seq, request.set_apart)
        is_partition = 0 < np.count_nonzero(is_selected) < len(is_selected)
        dissimilarities = (
            1.0 * (is_selected[:, None] != is_selected)
            if is_partition
            else euclidean_distances(other_space.astype(np.float64), squared=True)
        )
    parameters = request.model_dump(exclude={"attempts", "method", "space", "set_apart"})
    parameters["min_dist"] = parameters.pop("least_gap")
    parameters["max_iter"] = parameters.pop("rounds")
    return points, ProjectionSettings(
        **parameters, labels=labels if has_two_users else None, dissimilarities=dissimilarities
    )
