"""HyperNP, after Appleby and others: one network that approximates t-SNE at any perplexity."""

import warnings
from dataclasses import dataclass

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.neural_network import MLPRegressor
lazy from sklearn.preprocessing import StandardScaler

from model.arrays import Floats
from model.projections.tsne import clamp_perplexity, run_tsne_sweep

TRAINING_PERPLEXITIES = (100, 45, 15, 5)
TSNE_ITERATION_COUNT = 90
HIDDEN_SIZES = (128, 128, 64)
BATCH_SIZE = 128
# (learning rate, number of batches) of each training phase.
SCHEDULE = ((4e-3, 1200), (5e-4, 500))


@dataclass(frozen=True)
class HyperNP:
    """A regressor from a point and a log perplexity to the point's t-SNE position."""

    scaler: StandardScaler
    network: MLPRegressor

    @classmethod
    def fit(cls, points: Floats, dimensions: int = 2, seed: int = 0) -> HyperNP:
        """Return a network trained on t-SNE of (n, D) `points` at `TRAINING_PERPLEXITIES`."""
        perplexities = list(
            dict.fromkeys(clamp_perplexity(each, len(points)) for each in TRAINING_PERPLEXITIES)
        )
        layouts = run_tsne_sweep(points, perplexities, dimensions, TSNE_ITERATION_COUNT)
        layouts -= layouts.mean(axis=1, keepdims=True)
        layouts /= layouts.std(axis=(1, 2), keepdims=True).clip(min=1e-9)
        inputs = np.vstack([_append_perplexity(points, each) for each in perplexities])
        scaler = StandardScaler().fit(inputs)
        batch_size = min(BATCH_SIZE, len(inputs))
        network = MLPRegressor(
            hidden_layer_sizes=HIDDEN_SIZES,
            batch_size=batch_size,
            n_iter_no_change=np.inf,
            warm_start=True,
            random_state=np.random.RandomState(seed),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for learning_rate, batch_count in SCHEDULE:
                epoch_count = max(1, batch_count * batch_size // len(inputs))
                network.set_params(learning_rate_init=learning_rate, max_iter=epoch_count)
                network.fit(scaler.transform(inputs), np.concatenate(layouts).squeeze())
        return cls(scaler, network)

    def transform(self, points: Floats, perplexity: float) -> Floats:
        """Return the (n, dimensions) positions of (n, D) `points`, which may be unseen."""
        inputs = self.scaler.transform(_append_perplexity(points, perplexity))
        return np.asarray(self.network.predict(inputs), np.float64).reshape(len(points), -1)


def _append_perplexity(points: Floats, perplexity: float) -> Floats:
    return np.column_stack([points, np.full(len(points), np.log(perplexity))]).astype(np.float32)
