"""Measures the FMR at other targets, in small populations, and without timing quantisation.

python benchmarks/calibration.py rates|teams|keyboard FILE [--effort 0.25] [--trials N]

Each prints a Markdown table. Impostors are never in the training data.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import typer

from capture.files.reader import read_attempts
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.evaluation.context import EvaluationContext
from model.evaluation.rates import compute_eer, compute_verdict_rate
from model.evaluation.splits import Split, concatenate_rows, make_folds
from model.training import TrainingSettings, train
from model.verdict import Verdict, compute_thresholds

TARGET_FMRS = (0.001, 0.003, 0.01, 0.05)
TRIAL_COUNT_BY_POPULATION = {1: 12, 2: 6, 5: 3, 10: 2}
UNSEEN_USER_COUNT = 8
GENUINE_PROBE_COUNT = 50
IMPOSTOR_STRIDE = 5
JITTER_MS = 8.0


def train_on_split(split: Split, effort: float) -> EvaluationContext:
    model = train(split.get_enrolment(), TrainingSettings(effort=effort, with_map=False))
    return EvaluationContext.from_split(model, split, compute_thresholds())


def compute_verdict_rates(
    evaluation: EvaluationContext, person: str, repetitions: int
) -> list[float]:
    """Return a new profile's FMR, and the accept and flag rates of its next genuine probes."""
    split = evaluation.split
    rows = split.get_rows(person)
    profile = evaluation.build_profile_from_rows(rows[:repetitions])
    others = concatenate_rows(
        split.test_rows[other] for other in split.impostors if other != person
    )
    impostors = evaluation.decide_rows(profile, others[::IMPOSTOR_STRIDE], adapt=False).verdict
    genuine = evaluation.decide_rows(
        profile, rows[repetitions:][:GENUINE_PROBE_COUNT], adapt=True
    ).verdict
    accepted = [
        compute_verdict_rate(verdicts, Verdict.ACCEPTED) for verdicts in (impostors, genuine)
    ]
    return [*accepted, compute_verdict_rate(genuine, Verdict.FLAGGED)]


def measure_target_rates(data: Enrolment, effort: float, trials: int | None) -> Iterator[str]:
    thresholds = np.array([compute_thresholds(rate).accept for rate in TARGET_FMRS])
    measured = []
    for split in make_folds(data)[:trials]:
        evaluation = train_on_split(split, effort)
        impostors = concatenate_rows(split.test_rows[impostor] for impostor in split.impostors)
        for user in split.users:
            profile = evaluation.build_user_profile(user)
            risks = [
                evaluation.score_rows(profile, rows) for rows in (impostors, split.test_rows[user])
            ]
            measured.append([np.mean(each[:, None] <= thresholds, axis=0) for each in risks])
    yield "target FMR | FMR | genuine accepted"
    for rate, fmr, genuine in zip(TARGET_FMRS, *np.mean(measured, axis=0), strict=True):
        yield f"{rate:.1%} | {fmr:.2%} | {genuine:.0%}"


def measure_small_populations(data: Enrolment, effort: float, trials: int | None) -> Iterator[str]:
    base_split = make_folds(data)[0]
    rows = data.group_rows_by_person()
    half = min(map(len, rows.values())) // 2
    yield "users | repetitions | FMR | genuine accepted | genuine flagged | unseen users"
    for size, count in TRIAL_COUNT_BY_POPULATION.items():
        names = np.random.default_rng(size).permutation(sorted(rows)).tolist()
        for repetitions in (MIN_ENROLMENT_ATTEMPTS, half):
            members, unseen_users = [], []
            for _ in range(count)[:trials]:
                names = names[size:] + names[:size]
                enrolment_rows = {
                    **base_split.enrolment_rows,
                    **{name: rows[name][:repetitions] for name in names[:size]},
                }
                test_rows = {
                    name: user_rows[len(enrolment_rows[name]) :] for name, user_rows in rows.items()
                }
                split = Split(
                    data, enrolment_rows, test_rows, tuple(names[:size]), tuple(names[size:])
                )
                evaluation = train_on_split(split, effort)
                members += [
                    compute_verdict_rates(evaluation, name, repetitions) for name in split.users
                ]
                unseen_users += [
                    compute_verdict_rates(evaluation, name, repetitions)
                    for name in split.impostors[:UNSEEN_USER_COUNT]
                ]
            cells = [f"{value:.1%}" for value in np.mean(members, axis=0)]
            unseen_cell = " / ".join(f"{value:.1%}" for value in np.mean(unseen_users, axis=0))
            yield " | ".join([str(size), str(repetitions), *cells, unseen_cell])


def measure_quantisation(data: Enrolment, effort: float, trials: int | None) -> Iterator[str]:
    """Jitter on each event simulates a keyboard without timing quantisation."""
    rng = np.random.default_rng(0)
    keys_ms = data.keys_ms + rng.uniform(-JITTER_MS, JITTER_MS, data.keys_ms.shape)
    keys_ms[..., 0] = np.maximum.accumulate(keys_ms[..., 0], axis=1)
    keys_ms = np.maximum.accumulate(keys_ms, axis=2)
    measured: dict[bool, list[list[float]]] = {True: [], False: []}
    for split in make_folds(data)[:trials]:
        evaluation = train_on_split(split, effort)
        jittered = replace(evaluation, features=evaluation.model.encode(keys_ms))
        impostors = concatenate_rows(split.test_rows[impostor] for impostor in split.impostors)
        for user in split.users:
            profile, genuine_rows = evaluation.build_user_profile(user), split.test_rows[user]
            for uses_quantisation, variant_profile in (
                (True, profile),
                (False, replace(profile, quantisation=None)),
            ):
                eer = compute_eer(
                    evaluation.score_rows(variant_profile, genuine_rows),
                    evaluation.score_rows(variant_profile, impostors),
                )
                fmr = compute_verdict_rate(
                    evaluation.decide_rows(variant_profile, impostors, adapt=False).verdict,
                    Verdict.ACCEPTED,
                )
                genuine = [
                    variant.decide_rows(variant_profile, genuine_rows, adapt=False).verdict
                    for variant in (evaluation, jittered)
                ]
                kinds = (Verdict.ACCEPTED, Verdict.FLAGGED)
                measured[uses_quantisation].append(
                    [
                        eer,
                        fmr,
                        *(
                            compute_verdict_rate(verdicts, kind)
                            for verdicts in genuine
                            for kind in kinds
                        ),
                    ]
                )
    yield "quantisation | EER | FMR | genuine accepted | flagged | with jitter | flagged"
    for uses_quantisation, values in measured.items():
        cells = [f"{value:.1%}" for value in np.mean(values, axis=0)]
        yield " | ".join(["used" if uses_quantisation else "ignored", *cells])


EXPERIMENTS = {
    "rates": measure_target_rates,
    "teams": measure_small_populations,
    "keyboard": measure_quantisation,
}


def main(
    experiment: Literal["rates", "teams", "keyboard"],
    file: Path,
    effort: float = 0.25,
    trials: int | None = None,
) -> None:
    """`trials` limits the folds, or the populations of each size."""
    table = read_attempts([file])
    data = Enrolment(table.keys_ms, table.user.astype(str), table.sitting)
    data = data.take(table.usable_in_typed_order)
    for line in EXPERIMENTS[experiment](data, effort, trials):
        print(f"| {line} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
