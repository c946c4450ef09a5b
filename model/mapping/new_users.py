"""Adds clouds for users who enrol after training. No cloud of the trained projector moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from model.arrays import Floats
from model.bundle import Model
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.mapping.layout import find_free_centres
from model.mapping.user_samples import (
    UserSamples,
    compute_affinity,
    fit_similarity_thresholds,
    initialise_projector,
)
from model.projector import Projector

AUGMENTED_SAMPLE_COUNT = 100
# Below 1, so that an attempt which also resembles a trained user stays where it was.
PROTOTYPE_SCALE = 0.95


@dataclass(frozen=True)
class NewCloud:
    """The cloud of one user who is not in a model's training set."""

    projector: Projector  # of this user alone, centred on the origin
    affinity: Floats  # (P,), to the trained clusters


def fit_new_cloud(model: Model, user_id: str, keys_ms: Floats) -> NewCloud:
    """Return the cloud of (n, K, 2) enrolment attempts, oldest first, on the map of `model`.

    The affinity uses only the first attempts, so that further enrolment does not move the cloud.
    """
    user = UserSamples.generate(model, keys_ms, AUGMENTED_SAMPLE_COUNT, np.random.default_rng(0))
    projector = initialise_projector({user_id: user}, effort=1, seed=0)
    projector = replace(projector, prototypes=PROTOTYPE_SCALE * projector.prototypes)
    first_embeddings = model.encode(keys_ms[:MIN_ENROLMENT_ATTEMPTS]).embedding
    return NewCloud(
        fit_similarity_thresholds(model, projector, [user]),
        compute_affinity(_get_projector(model), first_embeddings),
    )


def add_new_clouds(model: Model, clouds: Sequence[NewCloud]) -> Model:
    """Return `model` with `clouds` on its map. Each one's centre depends only on those before it.

    A model of data format 1 has no clouds, and is returned unchanged.
    """
    trained = _get_projector(model)
    if not clouds or trained.clouds is None:
        return model
    centres = find_free_centres(trained.cluster_centres, [each.affinity for each in clouds])
    added = [
        replace(cloud.projector, cluster_centres=centre[None].astype(np.float32))
        for cloud, centre in zip(clouds, centres, strict=True)
    ]
    return replace(model, projector=Projector.concatenate([trained, *added]))


def _get_projector(model: Model) -> Projector:
    if model.projector is None:
        raise ValueError("Cannot add a cloud: `model` was trained with with_map=False.")
    return model.projector
