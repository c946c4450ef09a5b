import numpy as np
from scipy.spatial import KDTree

from keyatlas.features.visualisation.map.hues import HUE_COUNT, HUES, assign_hues

GRID = np.random.default_rng(0).permutation([(x, y) for x in range(10) for y in range(10)])


def test_hues_have_equal_count_in_both_themes():
    assert len(set(HUES["light"])) == len(set(HUES["dark"])) == HUE_COUNT


def test_assign_hues_gives_neighbours_different_hues():
    hues = assign_hues(GRID)

    assert [(a, b) for a, b in KDTree(GRID).query_pairs(1.5) if hues[a] == hues[b]] == []


def test_assign_hues_keeps_fixed_hues():
    assert assign_hues([(0, 0), (1, 0), (2, 0)], {1: 0, 2: 0}) == [1, 0, 0]


def test_assign_hues_accepts_no_centres():
    assert assign_hues([]) == []
