from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.metrics import silhouette_score

from model.bundle import Model
from model.features import compute_durations
from model.projector import CHUNK_SIZE
from tests import formats
from tests.model.mapping.typists import ENROLLED_TYPISTS, UNSEEN_TYPISTS, encode_probes

pytestmark = pytest.mark.slow


def test_project_is_independent_of_batching(model):
    attempts = encode_probes(model, ENROLLED_TYPISTS + UNSEEN_TYPISTS)
    assert len(attempts) > CHUNK_SIZE
    batched = model.project(attempts)
    singly = np.vstack([model.project(attempts[row : row + 1]) for row in range(len(attempts))])
    np.testing.assert_allclose(singly, batched, atol=2e-3)


def test_project_is_unchanged_after_save_and_load(model, tmp_path):
    attempts = encode_probes(model, ENROLLED_TYPISTS + UNSEEN_TYPISTS)
    batched = model.project(attempts)
    model.save(tmp_path)
    np.testing.assert_array_equal(Model.load(tmp_path).project(attempts), batched)


def test_project_accepts_empty_batch(model):
    attempts = encode_probes(model, ENROLLED_TYPISTS[:1])
    assert model.project(attempts[:0]).shape == (0, 2)


def test_project_clusters_unseen_attempts_by_user(model):
    points = model.project(encode_probes(model, ENROLLED_TYPISTS))
    assert silhouette_score(points, np.repeat(range(len(ENROLLED_TYPISTS)), 50)) > 0.6


def test_project_is_continuous_between_clusters(model):
    start, end = (
        compute_durations(each.generate_attempts(100, 20)).mean(axis=0)
        for each in ENROLLED_TYPISTS[:2]
    )
    points = model.project(model.encode_durations(np.linspace(start, end, 20_000)))
    assert np.linalg.norm(points[0] - points[-1]) > 3
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() < 0.2


def test_project_keeps_order_of_distances_within_cloud(model):
    batches = [encode_probes(model, [typist]) for typist in ENROLLED_TYPISTS]
    correlations = [
        spearmanr(pdist(each.embedding), pdist(model.project(each))).statistic for each in batches
    ]
    assert np.mean(correlations) > 0.6


def test_project_puts_unseen_typists_outside_clouds(model):
    genuine, unseen = (
        cdist(model.project(encode_probes(model, typists)), model.projector.cluster_centres)
        for typists in (ENROLLED_TYPISTS, UNSEEN_TYPISTS)
    )
    assert np.mean(unseen.min(axis=1) > np.quantile(genuine.min(axis=1), 0.95)) > 0.8


def test_transform_keeps_positions_of_format_1_model(tmp_path):
    with ZipFile(Path(formats.__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    projector = Model.load(min(tmp_path.rglob("map.safetensors")).parent).projector
    embeddings = np.array([[1, 0], [0.6, 0.2], [0.45, 0.45]]) @ projector.prototypes[:2] / 100
    timings = projector.locations[[0, 0, 1]] + np.array([[0.1], [-0.5], [1.0]])
    # The output of the released projector.
    expected = [[-3.9364, 0.052], [-4.3169, -0.3233], [1.1521, 1.1423]]
    np.testing.assert_allclose(projector.transform(embeddings, timings), expected, atol=1e-3)
