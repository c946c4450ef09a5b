import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from model.mapping.layout import compute_layout, find_free_centres, insert_new_clusters
from model.projector import CLUSTER_SPACING, INFLUENCE_RADIUS


def build_groups(count, size):
    """Return affinities and centroids that are close within groups of `size`, and each group."""
    rng = np.random.default_rng(0)
    group = rng.permutation(count) // size
    affinity = np.where(group[:, None] == group, 1.0, 1e-3) * (1 - np.eye(count))
    centroids = rng.normal(size=(count, 6))[group] + rng.normal(0, 0.1, (count, 6))
    return affinity / affinity.sum(axis=1, keepdims=True).clip(min=1e-9), centroids, group


def compute_group_layout(count, size=4):
    return compute_layout(*build_groups(count, size)[:2], seed=0)


def compute_centre_distances(centres):
    return squareform(pdist(centres)) + np.diag(np.full(len(centres), np.inf))


@pytest.mark.parametrize("count", [2, 3, 10, 51, 200])
def test_compute_layout_bounds_nearest_centre_distance(count):
    nearest = compute_centre_distances(compute_group_layout(count)).min(axis=1)
    assert nearest.min() >= 2 * INFLUENCE_RADIUS
    assert nearest.max() < 2 * CLUSTER_SPACING


def test_compute_layout_separates_identical_users():
    layout = compute_layout(build_groups(30, 30)[0], np.ones((30, 6)), seed=0)
    assert pdist(layout).min() >= 2 * INFLUENCE_RADIUS


def test_compute_layout_groups_similar_users():
    distances = compute_centre_distances(compute_group_layout(48))
    group = build_groups(48, 4)[2]
    related = group[:, None] == group
    assert np.median(distances[related & np.isfinite(distances)]) < 1.5 * CLUSTER_SPACING
    assert np.median(distances[~related]) > 3 * CLUSTER_SPACING


def test_compute_layout_keeps_order_of_distances():
    centroids = build_groups(48, 4)[1]
    assert spearmanr(pdist(centroids), pdist(compute_group_layout(48))).statistic > 0.7


@pytest.mark.parametrize("old_count", [1, 40])
def test_insert_new_clusters_keeps_existing_centres_and_spacing(old_count):
    before = compute_group_layout(old_count)
    unplaced = np.full((100 - old_count, 2), np.nan)
    after = insert_new_clusters(np.vstack([before, unplaced]), *build_groups(100, 4)[:2])
    np.testing.assert_array_equal(after[:old_count], before)
    assert pdist(after).min() >= 2 * INFLUENCE_RADIUS
    assert np.ptp(after, axis=0).max() < 20 * CLUSTER_SPACING


def test_insert_new_clusters_chooses_position_beside_most_similar_user():
    centres = np.array([[0, 0], [4, 0], [8, 0], [12, 0], [np.nan, np.nan]])
    affinity = np.full((5, 5), 0.01)
    affinity[4, 3] = 1
    centroids = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [3, 0.1]])
    after = insert_new_clusters(centres, affinity, centroids)
    assert compute_centre_distances(after)[4, 3] == pytest.approx(CLUSTER_SPACING)


def test_find_free_centres_separates_users_with_equal_affinities():
    centres = compute_group_layout(10)
    added = find_free_centres(centres, [np.eye(10)[3]] * 20)
    assert pdist(np.vstack([centres, added])).min() >= 2 * INFLUENCE_RADIUS


def test_find_free_centres_ignores_later_users():
    centres, affinities = compute_group_layout(10), list(np.eye(10))
    expected = find_free_centres(centres, affinities[:3])
    np.testing.assert_array_equal(find_free_centres(centres, affinities)[:3], expected)
