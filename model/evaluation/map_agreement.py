"""Agreement between an attempt's verdict and its position inside or outside the user's outline."""

from dataclasses import replace
from itertools import islice

import numpy as np

from model.bundle import Model
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.splits import Split, concatenate_rows, sample_rows
from model.mapping.new_users import add_new_clouds, fit_new_cloud
from model.mapping.outline import compute_outline
from model.stream import iter_decisions
from model.verdict import Verdict

OUTLINE_REFRESH_INTERVAL = 25  # in genuine attempts
MAX_IMPOSTOR_ATTEMPTS = 2000


def evaluate_map_agreement(context: EvaluationContext) -> MetricsByUser:
    """Return the rates at which map positions agree with verdicts, also for unseen users."""
    split, rng = context.split, np.random.default_rng(0)
    metrics = group_by_metric(
        {user: _compute_agreement(context, split, user, rng) for user in split.users}
    )
    unseen_split = split.make_unseen_user_split()
    extended = replace(context, model=add_unseen_users(context))
    unseen_metrics = group_by_metric(
        {user: _compute_agreement(extended, unseen_split, user, rng) for user in unseen_split.users}
    )
    if "map_accepted_inside" in unseen_metrics:
        metrics["map_newcomer_accepted_inside"] = unseen_metrics["map_accepted_inside"]
    return metrics | _compute_open_space_rate(context, rng)


def add_unseen_users(context: EvaluationContext) -> Model:
    """Return the model with clouds for the users who enrol after training, as on the server."""
    model, split = context.model, context.split.make_unseen_user_split()
    clouds = [
        fit_new_cloud(model, user, split.data.keys_ms[split.enrolment_rows[user]])
        for user in split.users
    ]
    return add_new_clouds(model, clouds)


def _compute_agreement(
    context: EvaluationContext, split: Split, user: str, rng: np.random.Generator
) -> dict[str, float]:
    """Measure on the user's test attempts and as many impostor attempts, in blocks.

    After each block, the profile adapts to its genuine attempts and the outline is recomputed.
    """
    model, thresholds, features = context.model, context.thresholds, context.features
    genuine_rows = split.test_rows[user]
    impostor_rows = rng.permutation(concatenate_rows(split.test_rows[i] for i in split.impostors))
    block_count = max(1, len(genuine_rows) // OUTLINE_REFRESH_INTERVAL)
    profile, profile_rows = context.build_user_profile(user), split.enrolment_rows[user]
    decisions = iter_decisions(model, profile, features[genuine_rows], thresholds, adapt=True)
    accepted_inside: list[bool] = []
    flagged_outside: list[bool] = []
    for genuine_block, impostor_block in zip(
        np.array_split(genuine_rows, block_count),
        np.array_split(impostor_rows[: len(genuine_rows)], block_count),
        strict=True,
    ):
        rows = concatenate_rows([genuine_block, impostor_block])
        outline = compute_outline(model, profile, features[profile_rows], thresholds.accept)
        is_inside = outline.contains(model.project(features[rows]))
        verdicts = context.decide_rows(profile, rows, adapt=False).verdict
        accepted_inside += is_inside[verdicts == Verdict.ACCEPTED].tolist()
        flagged_outside += (~is_inside[verdicts == Verdict.FLAGGED]).tolist()
        _, results, profiles = zip(*islice(decisions, len(genuine_block)), strict=True)
        adapted_rows = genuine_block[[result.adapted for result in results]]
        profile, profile_rows = profiles[-1], concatenate_rows([profile_rows, adapted_rows])
    outcomes = {"map_accepted_inside": accepted_inside, "map_flagged_outside": flagged_outside}
    return {name: float(np.mean(values)) for name, values in outcomes.items() if values}


def _compute_open_space_rate(context: EvaluationContext, rng: np.random.Generator) -> MetricsByUser:
    """Return, per impostor, the fraction outside all outlines of the attempts that match nobody."""
    split, model, accept_threshold = context.split, context.model, context.thresholds.accept
    row_count = max(1, MAX_IMPOSTOR_ATTEMPTS // len(split.impostors))
    rows = concatenate_rows(
        sample_rows(row_count, split.test_rows[impostor], rng) for impostor in split.impostors
    )
    points, labels = model.project(context.features[rows]), split.data.person[rows]
    is_outside, is_rejected = np.ones((2, len(rows)), np.bool_)
    for user in split.users:
        profile = context.build_user_profile(user)
        enrolled = context.features[split.enrolment_rows[user]]
        is_outside &= ~compute_outline(model, profile, enrolled, accept_threshold).contains(points)
        is_rejected &= context.score_rows(profile, rows) > accept_threshold
    return group_by_metric(
        {
            label: {"map_strangers_in_open": is_outside[is_rejected & (labels == label)].mean()}
            for label in np.unique(labels[is_rejected]).tolist()
        }
    )
