"""A statistical forgery attack: the k-means centres of other users' typing."""

import numpy as np
from sklearn.cluster import KMeans

from model.arrays import Floats
from model.evaluation.baseline_features import (
    LOG_OFFSET_MS,
    build_key_times,
    compute_holds_and_gaps,
)
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.session_simulator import SessionSimulator
from model.evaluation.splits import sample_rows
from model.stream import judge_rows
from model.verdict import Verdict

FORGERY_COUNT = 10
MAX_COLLECTED_ATTEMPTS = 3000
FORGERY_METRICS = ("forgery_alone", "forgery_in_sessions")


def evaluate_forgery(context: EvaluationContext, *, seed: int = 0) -> MetricsByUser:
    """Return 1 for each user for whom any of `FORGERY_COUNT` forgeries is accepted, otherwise 0.

    The attacker has the attempts of everyone but the victim. Under the session rules, the attack
    succeeds if either strategy does: retrying within a session, or opening a new one each time.
    """
    rng = np.random.default_rng(seed)
    model, data, thresholds = context.model, context.split.data, context.thresholds
    values_by_user = {}
    for user in context.split.users:
        rows = sample_rows(MAX_COLLECTED_ATTEMPTS, np.flatnonzero(data.person != user), rng)
        forgeries = model.encode(generate_forgeries(data.keys_ms[rows], seed))
        profile, claimed = context.build_user_profile(user), np.full(len(forgeries), user)
        scored = judge_rows(model, {user: profile}, claimed, forgeries, thresholds, adapt=False)
        risks = scored.score.tolist()
        values_by_user[user] = {
            "forgery_alone": Verdict.ACCEPTED in scored.verdict.tolist(),
            "forgery_in_sessions": any(
                SessionSimulator(profile, thresholds, retry=retry).accepts_any(risks)
                for retry in (True, False)
            ),
        }
    return group_by_metric(values_by_user)


def generate_forgeries(keys_ms: Floats, seed: int = 0) -> Floats:
    """Return the k-means centres of (n, K, 2) attempts as key times, largest cluster first.

    Clustering is on scaled log durations, into at most `FORGERY_COUNT` clusters.
    """
    logs = np.log(compute_holds_and_gaps(keys_ms) + LOG_OFFSET_MS)
    std = np.maximum(logs.std(axis=0), 1e-6)
    cluster_count = min(FORGERY_COUNT, len(np.unique(logs, axis=0)))
    kmeans = KMeans(cluster_count, n_init=1, random_state=seed).fit(logs / std)
    order = np.argsort(-np.bincount(kmeans.labels_, minlength=cluster_count), stable=True)
    centres_ms = np.exp(kmeans.cluster_centers_[order] * std) - LOG_OFFSET_MS
    return build_key_times(np.maximum(centres_ms, 0))
