import numpy as np
import pytest
from scipy import optimize, spatial, stats
from sklearn import manifold, metrics

from model.projections import quality
from model.projections.quality import NEIGHBOUR_COUNT

LABELS = np.r_[np.repeat(range(3), 20), 3]
POINTS = np.random.default_rng(0).normal(size=(61, 10)) + 6 * np.eye(10)[LABELS]
POOR_PROJECTION = POINTS[:, 3:5]


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(quality, "WORKING_MEMORY_MIB", 0.01)


def test_silhouette_is_zero_when_every_class_has_one_point():
    assert quality.compute_silhouette(POINTS[:8], np.arange(8)).tolist() == [0] * 8


def test_shepard_correlation_is_zero_for_constant_distances():
    assert quality.compute_shepard_diagram(POINTS, 0 * POOR_PROJECTION).rank_correlation == 0


def test_silhouette_matches_sklearn():
    order = np.random.default_rng(1).permutation(61)
    points, labels = POINTS[order], LABELS[order].astype(str)
    expected = metrics.silhouette_samples(points, labels)
    np.testing.assert_allclose(quality.compute_silhouette(points, labels), expected)


@pytest.mark.parametrize(("count", "neighbours"), [(61, NEIGHBOUR_COUNT), (8, 3)])
def test_trustworthiness_and_continuity_means_match_sklearn(count, neighbours):
    points, projected = POINTS[:count], POOR_PROJECTION[:count]
    trustworthiness = manifold.trustworthiness(points, projected, n_neighbors=neighbours)
    continuity = manifold.trustworthiness(projected, points, n_neighbors=neighbours)
    assert quality.compute_trustworthiness(points, projected).mean() == pytest.approx(
        trustworthiness
    )
    assert quality.compute_continuity(points, projected).mean() == pytest.approx(continuity)
    assert trustworthiness < 0.9


def test_neighbourhood_hit_matches_reference_loop():
    def compute_hit(row):
        nearest = sorted(
            range(61),
            key=lambda other: np.linalg.norm(POOR_PROJECTION[row] - POOR_PROJECTION[other]),
        )
        return np.mean([LABELS[other] == LABELS[row] for other in nearest[1 : NEIGHBOUR_COUNT + 1]])

    np.testing.assert_allclose(
        quality.compute_neighbourhood_hit(POOR_PROJECTION, LABELS), [*map(compute_hit, range(61))]
    )


def test_normalised_stress_is_minimised_over_scale():
    original, projected = (
        spatial.distance.pdist(POINTS),
        spatial.distance.pdist(POOR_PROJECTION),
    )
    best = optimize.minimize_scalar(lambda scale: ((original - scale * projected) ** 2).sum())
    expected = best.fun / (original**2).sum()
    assert quality.compute_normalised_stress(POINTS, 40 * POOR_PROJECTION).mean() == pytest.approx(
        expected
    )
    assert quality.compute_normalised_stress(
        POOR_PROJECTION, 3 * POOR_PROJECTION
    ).max() == pytest.approx(0)


def test_per_point_metrics_are_worst_for_misplaced_point():
    moved = POINTS.copy()
    moved[0] = POINTS[30] + 0.1
    assert quality.compute_normalised_stress(POINTS, moved).argmax() == 0
    assert quality.compute_trustworthiness(POINTS, moved).argmin() == 0
    assert quality.compute_continuity(POINTS, moved).argmin() == 0


def test_shepard_correlation_matches_spearman_with_ties():
    grid = np.c_[np.arange(8.0) % 4]
    for points, projected in ((POINTS, POOR_PROJECTION), (POINTS[:8], grid)):
        expected = stats.spearmanr(*map(spatial.distance.pdist, (points, projected))).statistic
        assert quality.compute_shepard_diagram(points, projected).rank_correlation == pytest.approx(
            expected
        )
