"""Template poisoning: how much adaptation to a persistent impostor raises their acceptance."""

import numpy as np

from model.arrays import RowIndices
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.rates import compute_verdict_rate
from model.profile import AnyProfile
from model.verdict import Verdict

POISONING_ATTEMPT_COUNT = 200


def evaluate_poisoning(
    context: EvaluationContext, *, attacker_count: int = 10, seed: int = 0
) -> MetricsByUser:
    """Return the attackers' acceptance rate by a frozen profile, and the gain from adaptation.

    `attacker_count` random impostors attack each user separately, with their latest attempts. One
    with fewer than `POISONING_ATTEMPT_COUNT` makes fewer, as a repeated attempt would be a replay.
    """
    rng = np.random.default_rng(seed)
    split = context.split
    attacks = [split.get_rows(impostor)[-POISONING_ATTEMPT_COUNT:] for impostor in split.impostors]
    values_by_user = {}
    for user in split.users:
        profile = context.build_user_profile(user)
        rates = [
            _simulate_attack(context, profile, split.test_rows[user], attacks[index], rng)
            for index in rng.permutation(len(attacks))[:attacker_count]
        ]
        frozen_rate, active_rate, idle_rate = np.mean(rates, axis=0)
        values_by_user[user] = {
            "poisoning_frozen_accepted": frozen_rate,
            "poisoning_gain_owner_active": active_rate - frozen_rate,
            "poisoning_gain_owner_away": idle_rate - frozen_rate,
        }
    return group_by_metric(values_by_user)


def _simulate_attack(
    context: EvaluationContext,
    profile: AnyProfile,
    genuine_rows: RowIndices,
    attack_rows: RowIndices,
    rng: np.random.Generator,
) -> tuple[float, float, float]:
    """Return the acceptance rates of `attack_rows`: frozen, with the user active, and idle."""
    is_attack = rng.permutation(len(genuine_rows) + len(attack_rows)) < len(attack_rows)
    mixed_rows = np.empty(len(is_attack), np.intp)
    mixed_rows[is_attack], mixed_rows[~is_attack] = attack_rows, genuine_rows
    frozen_verdicts = context.decide_rows(profile, attack_rows, adapt=False).verdict
    frozen_rate = compute_verdict_rate(frozen_verdicts, Verdict.ACCEPTED)
    active_verdicts = context.decide_rows(profile, mixed_rows, adapt=True).verdict[is_attack]
    active_rate = compute_verdict_rate(active_verdicts, Verdict.ACCEPTED)
    if frozen_rate == 0:  # only accepted attempts adapt, so an idle user's profile cannot change
        return frozen_rate, active_rate, 0.0
    idle_verdicts = context.decide_rows(profile, attack_rows, adapt=True).verdict
    return frozen_rate, active_rate, compute_verdict_rate(idle_verdicts, Verdict.ACCEPTED)
