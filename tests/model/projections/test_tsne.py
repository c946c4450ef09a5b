import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from sklearn.manifold import TSNE

from model.projections.bundling import bundle_trails
from model.projections.drift import compute_drift_layout
from model.projections.quality import compute_neighbourhood_hit, compute_trustworthiness
from model.projections.tsne import compute_conditional_affinities, run_dynamic_tsne

LABELS = np.repeat(range(3), 30)
CENTRES = 7 * np.eye(10)[LABELS]
NOISE = np.random.default_rng(0).normal(size=(6, 90, 10))
POINTS = CENTRES + NOISE[0]


@pytest.mark.parametrize("perplexity", [3, 20])
def test_compute_conditional_affinities_reaches_perplexity(perplexity):
    affinities = compute_conditional_affinities(1000 * POINTS, perplexity)
    np.testing.assert_allclose(np.exp(entropy(affinities, axis=1)), perplexity, rtol=1e-3)


def test_run_dynamic_tsne_of_one_frame_matches_scikit_learn():
    expected = TSNE(perplexity=20, random_state=0).fit_transform(POINTS)
    [actual] = run_dynamic_tsne([POINTS])
    assert compute_trustworthiness(POINTS, actual).mean() == pytest.approx(
        compute_trustworthiness(POINTS, expected).mean(), abs=0.015
    )


def test_run_dynamic_tsne_suppresses_spurious_movement():
    def measure_movement(layouts):
        return np.linalg.norm(np.diff(layouts, axis=0), axis=2).mean() / layouts.std()

    frames = list(POINTS + 0.2 * NOISE[1:])
    independent = run_dynamic_tsne(frames, movement_penalty=0)
    assert measure_movement(run_dynamic_tsne(frames)) < measure_movement(independent) / 3


def test_run_dynamic_tsne_shows_real_change():
    layouts = run_dynamic_tsne([NOISE[0] + step * CENTRES for step in np.linspace(0, 1, 6)])
    hits = [compute_neighbourhood_hit(layout, LABELS).mean() for layout in layouts]
    assert hits[0] < 0.6 and hits[-1] > 0.95


@pytest.mark.parametrize("point_count", [1, 2, 20])
def test_run_dynamic_tsne_accepts_identical_points(point_count):
    assert np.isfinite(run_dynamic_tsne([np.ones((point_count, 4))] * 2)).all()


def build_parallel_trails(offsets):
    """Return (5, n, 2) trails along the x axis, at the y `offsets`."""
    return np.stack(np.meshgrid(range(5), offsets, indexing="ij"), axis=-1)


def test_bundle_trails_merges_near_trails_and_keeps_ends():
    layouts = build_parallel_trails([0, 0.3, 0.6, 10, 10.3])
    bundled = bundle_trails(layouts, np.zeros(5))
    np.testing.assert_array_equal(bundled[[0, -1]], layouts[[0, -1]])
    assert pdist(bundled[2, :3]).max() < 0.05
    assert bundled[2, 3, 1] - bundled[2, 0, 1] > 9


def test_bundle_trails_keeps_groups_apart():
    layouts = build_parallel_trails([0, 0.3, 10])
    np.testing.assert_allclose(bundle_trails(layouts, np.arange(3)), layouts)


def compute_mixing(drift):
    """Return how often the last period's neighbours on the layout are of the first period."""
    rows = drift.layouts[-1, : 2 * drift.trail_count]
    return 1 - compute_neighbourhood_hit(rows, np.repeat([0, 1], drift.trail_count)).mean()


def test_compute_drift_layout_separates_drifted_period():
    points = np.vstack(NOISE[1:3]) + np.linspace(0, 10, 180)[:, None] * np.eye(10)[5]
    drift = compute_drift_layout(points, POINTS)
    assert (np.diff(drift.distances) > 0).all() and drift.distances[-1] > 2
    assert compute_mixing(drift) < 0.05


def test_compute_drift_layout_mixes_periods_without_drift():
    drift = compute_drift_layout(np.vstack(NOISE[1:3]), POINTS)
    assert drift.distances.max() < 0.6
    assert compute_mixing(drift) > 0.3


def test_compute_drift_layout_rejects_too_few_points():
    with pytest.raises(ValueError, match="20 rows or more, not 19"):
        compute_drift_layout(POINTS[:19], POINTS)
