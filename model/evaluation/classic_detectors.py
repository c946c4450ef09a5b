"""Baseline detectors without a neural network."""

import math
from collections.abc import Mapping

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from model.arrays import Floats
from model.evaluation.baseline_features import compute_classic_timings, compute_warped_timings
from model.evaluation.splits import Split, concatenate_rows
from model.evaluation.trials import ScoresByUser, TrialSet

MIN_DEVIATION_MS = 0.1
TREE_COUNT = 300
# Every node holds a count per user, so one forest over many users would exhaust memory.
TREES_PER_FOREST = 20
MAX_USERS_PER_FOREST = 100


def compute_scaled_manhattan_distance(enrolled_ms: Floats, probes_ms: Floats) -> Floats:
    """Return (n,) distances by Killourhy and Maxion's best detector, from classic timings."""
    mean_ms = enrolled_ms.mean(axis=0)
    deviation_ms = np.maximum(np.abs(enrolled_ms - mean_ms).mean(axis=0), MIN_DEVIATION_MS)
    return np.asarray((np.abs(probes_ms - mean_ms) / deviation_ms).sum(axis=1))


def score_scaled_manhattan(split: Split, trials: Mapping[str, TrialSet]) -> ScoresByUser:
    """Return each trial's scaled Manhattan distance from the claimed user's enrolment."""
    timings_ms = compute_classic_timings(split.data.keys_ms)
    return {
        user: compute_scaled_manhattan_distance(
            timings_ms[split.enrolment_rows[user]], timings_ms[user_trials.rows]
        )
        for user, user_trials in trials.items()
    }


def score_extra_trees(
    split: Split, trials: Mapping[str, TrialSet], *, seed: int, effort: float
) -> ScoresByUser:
    """Return each trial's negated vote for the claimed user, by a forest that classifies users."""
    timings = compute_warped_timings(split.data.keys_ms)
    rng = np.random.RandomState(seed)
    scores = {user: np.zeros(len(user_trials.rows)) for user, user_trials in trials.items()}
    for users in np.array_split(split.users, math.ceil(len(split.users) / MAX_USERS_PER_FOREST)):
        training_rows = concatenate_rows(split.enrolment_rows[user] for user in users)
        probe_rows = np.unique(concatenate_rows(trials[user].rows for user in users))
        votes = np.zeros((len(probe_rows), len(users)))
        for _ in range(math.ceil(TREE_COUNT * effort / TREES_PER_FOREST)):
            forest = ExtraTreesClassifier(TREES_PER_FOREST, random_state=rng)
            forest.fit(timings[training_rows], split.data.person[training_rows])
            votes += forest.predict_proba(timings[probe_rows])
        for column, user in enumerate(forest.classes_):
            scores[user] -= votes[np.searchsorted(probe_rows, trials[user].rows), column]
    return scores
