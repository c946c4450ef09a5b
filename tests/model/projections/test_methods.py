import numpy as np
import pytest
from sklearn.metrics import euclidean_distances

from model.projections.methods import PROJECTIONS, ProjectionSettings, project
from model.projections.quality import compute_neighbourhood_hit, compute_normalised_stress

METHODS = [
    pytest.param(
        name, marks=[pytest.mark.slow] if name in ("UMAP", "t-SNE", "HyperNP", "SSNP") else []
    )
    for name in PROJECTIONS
]
LABELS = np.repeat(range(3), 20)
POINTS = np.random.default_rng(0).normal(size=(60, 10)) + 6 * np.eye(10)[LABELS]


@pytest.mark.parametrize("method", METHODS)
def test_project_preserves_clusters_deterministically(method):
    settings = ProjectionSettings(labels=LABELS, dissimilarities=euclidean_distances(POINTS))
    projected = project(method, POINTS, settings)
    assert compute_neighbourhood_hit(projected, LABELS).mean() > 0.9
    np.testing.assert_allclose(project(method, POINTS, settings), projected)


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize("method", METHODS)
def test_project_accepts_small_input_with_duplicates(method, dimensions):
    rows = [0, 0, 0, 1, 20, 21, 40, 41]
    settings = ProjectionSettings(dimensions, labels=LABELS[rows])
    projected = project(method, POINTS[rows], settings)
    assert projected.shape == (8, dimensions)
    assert np.isfinite(projected).all()


def test_mds_stress_falls_with_iterations():
    stress = [
        compute_normalised_stress(POINTS, project("MDS", POINTS, ProjectionSettings(max_iter=n)))
        for n in (1, 10, 100)
    ]
    assert np.all(np.diff(np.mean(stress, axis=1)) < 0)
