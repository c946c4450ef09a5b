"""The Map page's subprocess jobs. Imports are lazy, so that each job loads only what it needs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.visualisation.map.schemas import BackgroundImage, LayerName
from model.arrays import Floats
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.profile import Profile
from model.progress import Progress
lazy from keyatlas.features.visualisation.map.layer_images import render_layer_images
lazy from model.mapping.decision_map import compute_decision_map
lazy from model.projections.methods import project
lazy from model.projections.quality import compute_silhouette

MAX_LAYER_ATTEMPTS = 40_000
MAX_ATTEMPTS_PER_USER = 200


@dataclass(frozen=True)
class BackgroundLayers:
    """The decision map's images, and the fields of its `ReconstructionMetrics`."""

    images: Mapping[LayerName, BackgroundImage]
    attempts: int
    embedding_error: float
    timing_error: float
    identification_agreement: float


def project_close_up(
    embeddings: Floats, is_genuine: NDArray[np.bool_], progress: Progress
) -> tuple[Floats, float]:
    """Return the (n, 2) t-SNE layout of `embeddings`, and a genuine-against-impostor silhouette.

    `is_genuine` labels the first rows, which are the only ones that the silhouette uses.
    """
    layout = project("t-SNE", embeddings)
    return layout, float(compute_silhouette(layout[: len(is_genuine)], is_genuine).mean())


def compute_attempts_per_user(user_count: int) -> int:
    """Return how many of each user's latest attempts the decision map is computed from."""
    return max(MIN_ENROLMENT_ATTEMPTS, min(MAX_ATTEMPTS_PER_USER, MAX_LAYER_ATTEMPTS // user_count))


def render_layers(
    files: ModelFiles,
    profiles: Mapping[str, Profile],
    latest_keys_ms: Mapping[str, Floats],
    hues: Mapping[str, int],
    accept: float,
    progress: Progress,
) -> BackgroundLayers:
    """Return the background layers for `profiles`, at the risk threshold `accept`.

    `latest_keys_ms` maps each user id to (n, K, 2) attempts, and `hues` to the user's hue.
    """
    user_ids = list(latest_keys_ms)
    user_indices = np.repeat(
        np.arange(len(user_ids)), [len(attempts) for attempts in latest_keys_ms.values()]
    )
    keys_ms = np.concatenate(list(latest_keys_ms.values()))
    ordered_profiles = [profiles[user_id] for user_id in user_ids]
    decision_map = compute_decision_map(
        files.load(), ordered_profiles, keys_ms, user_indices, accept, progress
    )
    return BackgroundLayers(
        render_layer_images(decision_map, [hues[user_id] for user_id in user_ids]),
        **asdict(decision_map.reconstruction),
    )
