"""Acceptance rates under the session rules, where an `uncertain` attempt is retried."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from model.arrays import RowIndices
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.rates import compute_verdict_rate
from model.evaluation.session_simulator import SessionSimulator
from model.evaluation.splits import Split, sample_rows
from model.profile import AnyProfile, score
from model.stream import make_row_adaptation
from model.verdict import MAX_SESSION_ATTEMPTS, Verdict

ATTEMPTS_PER_ATTACK = 10
MAX_ATTACK_COUNT = 250
GENUINE_SESSION_INTERVAL_S = 4 * 3600.0


def evaluate_sessions(context: EvaluationContext, *, seed: int = 0) -> MetricsByUser:
    """Return session outcomes: of each user's test attempts, then of attacks on that profile."""
    attacks = _sample_attacks(context.split, np.random.default_rng(seed))
    values_by_user = {}
    for user in context.split.users:
        profile, values_by_user[user] = _simulate_genuine_sessions(context, user)
        if len(attacks):
            values_by_user[user] |= _simulate_attacks(context, profile, attacks)
    return group_by_metric(values_by_user)


def _sample_attacks(split: Split, rng: np.random.Generator) -> RowIndices:
    """Return (attacks, `ATTEMPTS_PER_ATTACK`) rows: consecutive test attempts of one impostor."""
    attacks = np.concatenate(
        [
            rows[: len(rows) - len(rows) % ATTEMPTS_PER_ATTACK].reshape(-1, ATTEMPTS_PER_ATTACK)
            for rows in (split.test_rows[impostor] for impostor in split.impostors)
        ]
    )
    return sample_rows(MAX_ATTACK_COUNT, attacks, rng)


def _simulate_genuine_sessions(
    context: EvaluationContext, user: str
) -> tuple[AnyProfile, dict[str, float]]:
    """Return the adapted profile, and the rates of the sessions' outcomes."""
    attempts = context.features[context.split.test_rows[user]]
    simulator = SessionSimulator(
        context.build_user_profile(user),
        context.thresholds,
        session_interval_s=GENUINE_SESSION_INTERVAL_S,
    )
    for row in range(len(attempts)):
        adaptation = make_row_adaptation(context.model, attempts, row)
        [risk] = score(context.model, simulator.state.profile, adaptation.features).tolist()
        simulator.submit_attempt(risk, adaptation)
    outcomes = np.array(simulator.outcomes, dtype=str)
    return simulator.state.profile, {
        "session_owner_accepted": compute_verdict_rate(outcomes, Verdict.ACCEPTED),
        "session_owner_flagged": compute_verdict_rate(outcomes, Verdict.FLAGGED),
    }


def _simulate_attacks(
    context: EvaluationContext, profile: AnyProfile, attacks: RowIndices
) -> dict[str, float]:
    scored = context.decide_rows(profile, attacks.ravel(), adapt=False)
    attack_risks = scored.score.reshape(-1, ATTEMPTS_PER_ATTACK)

    def compute_success_rate(*, retry: bool) -> float:
        successes = [
            SessionSimulator(profile, context.thresholds, retry=retry).accepts_any(risks)
            for risks in attack_risks.tolist()
        ]
        return float(np.mean(successes))

    def is_first_session_accepted(risks: list[float]) -> bool:
        simulator = SessionSimulator(profile, context.thresholds)
        return simulator.accepts_any(risks) and simulator.outcomes[0] == Verdict.ACCEPTED

    windows = sliding_window_view(attack_risks, MAX_SESSION_ATTEMPTS, axis=1)
    sessions = windows[:, ::MAX_SESSION_ATTEMPTS].reshape(-1, MAX_SESSION_ATTEMPTS).tolist()
    is_accepted = (scored.verdict == Verdict.ACCEPTED).reshape(attacks.shape)
    return {
        "session_stranger_accepted": float(np.mean([*map(is_first_session_accepted, sessions)])),
        "ten_tries_fresh_sessions": compute_success_rate(retry=False),
        "ten_tries_with_retries": compute_success_rate(retry=True),
        "ten_tries_alone": float(is_accepted.any(axis=1).mean()),
    }
