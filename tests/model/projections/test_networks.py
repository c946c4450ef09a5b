import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier

from model.projections.hypernp import TRAINING_PERPLEXITIES, TSNE_ITERATION_COUNT, HyperNP
from model.projections.quality import compute_neighbourhood_hit
from model.projections.ssnp import SSNP
from model.projections.tsne import run_tsne_sweep

LABELS = np.tile(range(5), 62)
POINTS, UNSEEN = np.random.default_rng(0).normal(size=(2, 310, 8)) + 8 * np.eye(8)[LABELS]


@pytest.fixture(scope="module")
def hypernp():
    return HyperNP.fit(POINTS)


@pytest.fixture(scope="module")
def ssnp():
    return SSNP.fit(POINTS)


def score_labels(known, queries):
    return KNeighborsClassifier().fit(known, LABELS).score(queries, LABELS)


def test_hypernp_reproduces_tsne_of_each_perplexity(hypernp):
    layouts = run_tsne_sweep(POINTS, TRAINING_PERPLEXITIES, 2, TSNE_ITERATION_COUNT)
    for index, layout in enumerate(layouts):
        expected = (layout - layout.mean(axis=0)) / (layout - layout.mean(axis=0)).std()
        scores = [r2_score(expected, hypernp.transform(POINTS, p)) for p in TRAINING_PERPLEXITIES]
        assert np.argmax(scores) == index and scores[index] > 0.98


def test_hypernp_interpolates_between_training_perplexities(hypernp):
    layouts = np.array([hypernp.transform(POINTS, each) for each in range(20, 41)])
    assert np.linalg.norm(np.diff(layouts, axis=0), axis=2).max() < 0.1
    assert compute_neighbourhood_hit(layouts[10], LABELS).mean() > 0.98


def test_hypernp_projects_unseen_points_into_their_cluster(hypernp):
    assert score_labels(hypernp.transform(POINTS, 30), hypernp.transform(UNSEEN, 30)) > 0.98


def test_ssnp_projects_unseen_points_into_their_cluster(ssnp):
    assert score_labels(ssnp.transform(POINTS), ssnp.transform(UNSEEN)) > 0.98


def test_ssnp_inverse_reconstructs_unseen_points_better_than_pca(ssnp):
    decoded = ssnp.inverse_transform(ssnp.transform(UNSEEN))
    variances = np.linalg.eigvalsh(np.cov(UNSEEN.T))
    pca_score = variances[-2:].sum() / variances.sum()
    assert r2_score(UNSEEN, decoded, multioutput="variance_weighted") > pca_score + 0.25
    assert score_labels(POINTS, decoded) > 0.98
