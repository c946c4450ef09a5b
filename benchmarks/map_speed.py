"""Measures CPU time to fit the map, project attempts and compute an outline (simulated data).

OMP_NUM_THREADS=1 python -m benchmarks.map_speed [PEOPLE ...] [--bulk 100000] [--effort 1]
"""

import time
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
import typer

from benchmarks.workload import Workload
from model.mapping.fitting import fit_projector
from model.mapping.outline import compute_outline
from model.profile import build_profile
from model.training import TrainingSettings, train

REPETITIONS = 200


def measure_cpu_s(function: Callable[[], object], run_count: int) -> float:
    return timeit.timeit(function, timer=time.process_time, number=run_count) / run_count


def measure_map(user_count: int, bulk_count: int, effort: float) -> str:
    enrolment = Workload(user_count).generate_attempts(0, REPETITIONS)
    model = train(enrolment, TrainingSettings(effort=0.3 * effort, with_map=False))
    started = time.process_time()
    projector = fit_projector(model, enrolment, previous=None, seed=0, effort=effort)
    fitting_s = time.process_time() - started

    model = replace(model, projector=projector)
    user_features = model.encode(enrolment.keys_ms[:REPETITIONS])
    single = user_features[:1]
    bulk = model.encode(enrolment.keys_ms[np.arange(bulk_count) % len(enrolment.person)])
    profile = build_profile(model, user_features, user_features[:0])
    outline_s = measure_cpu_s(lambda: compute_outline(model, profile, user_features), 50)
    return (
        f"{user_count:,} people: fitting {fitting_s:.1f} s, "
        f"projecting one {1e6 * measure_cpu_s(lambda: model.project(single), 2000):.0f} µs, "
        f"projecting {bulk_count:,} {measure_cpu_s(lambda: model.project(bulk), 1):.2f} s, "
        f"an outline {1e3 * outline_s:.1f} ms"
    )


def main(
    people: Annotated[list[int] | None, typer.Argument()] = None,
    bulk: int = 100_000,
    effort: float = 1,
) -> None:
    for user_count in people or [51, 1000]:
        print(measure_map(user_count, bulk, effort))


if __name__ == "__main__":
    typer.run(main)
