"""Lays out the enrolled users' attempts, and trains the projector on that layout."""

from dataclasses import replace

import numpy as np
import torch

from model.arrays import Floats
from model.bundle import FeatureBatch, Model
from model.enrolment import Enrolment
from model.mapping.layout import compute_layout, insert_new_clusters
from model.mapping.user_samples import (
    UserSamples,
    compute_affinity,
    fit_similarity_thresholds,
    initialise_projector,
)
from model.projector import Projector

AUGMENTED_SAMPLE_COUNT = 16_000  # of all users together
STEP_COUNT = 300
BATCH_SIZE = 512
# Augmented samples only approximate later attempts, so a close fit generalises worse.
LEARNING_RATE = 0.003


def fit_projector(
    model: Model, enrolment: Enrolment, *, previous: Model | None, seed: int, effort: float
) -> Projector:
    """Return a projector for `model`. Users with a cloud in `previous` keep its centre."""
    rng, effort = np.random.default_rng(seed), min(effort, 1)
    user_rows = enrolment.group_rows_by_person()
    sample_count = round(AUGMENTED_SAMPLE_COUNT * effort / len(user_rows))
    users = {
        user_id: UserSamples.generate(model, enrolment.keys_ms[rows], sample_count, rng)
        for user_id, rows in user_rows.items()
    }
    augmented_samples = [each.augmented for each in users.values()]
    projector = initialise_projector(users, effort, seed)

    affinity = np.array([compute_affinity(projector, each.embedding) for each in augmented_samples])
    np.fill_diagonal(affinity, 0)
    affinity /= affinity.sum(axis=1, keepdims=True).clip(min=1e-30)
    means = np.array(
        [each.select_cloud_samples().embedding.mean(axis=0) for each in users.values()]
    )
    previous_centres = _get_previous_centres(previous, projector.user_digests.tolist())
    centres = (
        compute_layout(affinity, means, seed)
        if np.isnan(previous_centres).all()
        else insert_new_clusters(previous_centres, affinity, means)
    )
    projector = replace(projector, cluster_centres=centres.astype(np.float32))
    projector = _fit_prototypes(projector, augmented_samples, round(STEP_COUNT * effort), rng)
    return fit_similarity_thresholds(model, projector, list(users.values()))


def _get_previous_centres(previous: Model | None, digests: list[int]) -> Floats:
    """Return the (P, 2) centres that `previous` has for `digests`, with NaN for new users."""
    old = previous.projector if previous else None
    centres = (
        dict(zip(old.user_digests.tolist(), old.cluster_centres.tolist(), strict=True))
        if old
        else {}
    )
    return np.array([centres.get(digest, [np.nan, np.nan]) for digest in digests])


def _fit_prototypes(
    projector: Projector,
    augmented_samples: list[FeatureBatch],
    step_count: int,
    rng: np.random.Generator,
) -> Projector:
    """Return `projector` with its first layer trained to map each sample to its user's centre."""
    embeddings = np.vstack([own.embedding for own in augmented_samples])
    timings = np.vstack([own.timings for own in augmented_samples])
    targets = np.repeat(projector.cluster_centres, len(augmented_samples[0]), axis=0)
    prototypes = torch.tensor(projector.prototypes, requires_grad=True)
    misfit_weight = torch.tensor(projector.misfit_weights, requires_grad=True)
    # It shares its memory with those tensors, so `select_top_k` follows the training.
    learner = replace(
        projector,
        prototypes=prototypes.detach().numpy(),
        misfit_weights=misfit_weight.detach().numpy(),
    )
    optimiser = torch.optim.Adam([prototypes, misfit_weight], LEARNING_RATE, fused=True)
    for _ in range(step_count):
        rows = rng.integers(len(targets), size=BATCH_SIZE)
        candidates, _, misfits = learner.select_top_k(embeddings[rows], timings[rows])
        indices = torch.tensor(candidates)
        matches = (torch.tensor(embeddings[rows]) @ prototypes.T).gather(1, indices)
        weights = (matches - misfit_weight[indices] * torch.tensor(misfits)).softmax(dim=1)
        offsets = torch.tensor(projector.cluster_centres[candidates] - targets[rows, None])
        optimiser.zero_grad()
        (weights[:, None] @ offsets).norm(dim=2).mean().backward()
        optimiser.step()
    return learner
