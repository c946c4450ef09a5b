import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from model.projections.linear import compute_weighted_axes
from model.projections.methods import UNLABELLED, ProjectionSettings, project

RNG = np.random.default_rng(0)
LABELS = np.repeat(range(3), 40)
# The classes differ along two axes. A third axis has much more variance, unrelated to the class.
POINTS = (
    RNG.normal(size=(120, 5)) * [1, 1, 8, 1.5, 2] + 6 * np.eye(5)[LABELS] * (LABELS < 2)[:, None]
)


def compute_subspace_angle(one, other):
    return np.degrees(subspace_angles(one - one.mean(axis=0), other - other.mean(axis=0)).max())


def project_with_labels(method, labels=LABELS, points=POINTS, **settings):
    return project(method, points, ProjectionSettings(labels=labels, **settings))


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("PCA", {}),
        ("weighted PCA", {"dissimilarities": np.ones((120, 120))}),
        ("normalised PCA", {"robustness": 0}),
        ("supervised PCA", {"robustness": 0, "decay": 1}),
    ],
)
def test_linear_method_with_unit_weights_equals_pca(method, settings):
    expected = PCA(2).fit_transform(POINTS)
    np.testing.assert_allclose(
        abs(project_with_labels(method, **settings)), abs(expected), atol=1e-8
    )


def test_compute_weighted_axes_maximises_weighted_scatter():
    points, weights = POINTS[:15], RNG.random((15, 15)) ** 8
    weights += weights.T

    def compute_weighted_scatter(axis):
        pairs = ((i, j) for i in range(15) for j in range(i))
        return sum(weights[i, j] * ((points[i] - points[j]) @ axis) ** 2 for i, j in pairs)

    [best] = compute_weighted_axes(points, 1, weights).T
    perturbed_axes = best + 0.05 * RNG.normal(size=(50, 5))
    assert np.linalg.norm(best) == pytest.approx(1)
    assert all(
        compute_weighted_scatter(best) > compute_weighted_scatter(each / np.linalg.norm(each))
        for each in perturbed_axes
    )


def test_normalised_pca_is_robust_to_outliers():
    inliers = RNG.normal(size=(100, 2)) * [3, 0.3]
    points = np.vstack([inliers, [[0, 35], [0, -35]]])

    def correlate_with_inliers(method):
        line = project(method, points, ProjectionSettings(dimensions=1))
        return abs(np.corrcoef(line[:100, 0], inliers[:, 0])[0, 1])

    assert correlate_with_inliers("PCA") < 0.5
    assert correlate_with_inliers("normalised PCA") > 0.99


@pytest.mark.parametrize("method", ["ratio", "repulsion", "attraction"])
def test_supervised_method_with_unit_weights_spans_lda_plane(method):
    expected = LinearDiscriminantAnalysis().fit_transform(POINTS, LABELS)
    assert compute_subspace_angle(project_with_labels(method, robustness=0), expected) < 0.5
    assert compute_subspace_angle(project("PCA", POINTS), expected) > 60


def test_repulsion_gives_uncorrelated_axes():
    assert abs(np.corrcoef(project_with_labels("repulsion").T)[0, 1]) < 0.01


def test_supervised_pca_follows_labels_at_zero_decay():
    labels = np.repeat([0, 1], 60)
    points = RNG.normal(size=(120, 2)) * [0.1, 2.4] + np.c_[4.0 * labels, 0 * labels]

    def correlate_with_labels(decay):
        line = project_with_labels("supervised PCA", labels, points, robustness=0, decay=decay)[
            :, 0
        ]
        return abs(np.corrcoef(line, labels)[0, 1])

    assert correlate_with_labels(0) > 0.9 > 0.5 > correlate_with_labels(1)


def test_supervised_method_ignores_unlabelled_point_when_fitting():
    points, labels = np.vstack([POINTS, 500 * np.ones(5)]), np.r_[LABELS, UNLABELLED]
    projected = project_with_labels("ratio", labels, points)
    np.testing.assert_allclose(
        np.diff(projected[:-1], axis=0), np.diff(project_with_labels("ratio"), axis=0)
    )
