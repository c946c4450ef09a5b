"""Compares keyatlas with the stock pipeline: training, one attempt, bulk scoring and HTTP.

python -m benchmarks.against_stock [--people 51] [--many 100000] [--stock-steps 1200] [--effort 1]
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import typer

from benchmarks.load_generator import LoadGenerator
from benchmarks.stock import pipeline as stock
from benchmarks.stock.server import serve_stock_pipeline
from benchmarks.workload import Workload, measure_median_seconds, print_row
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.training.service.models import retrain_model
from model.bundle import Model
from model.decision import Probe, UserState, decide_attempt
from model.enrolment import Enrolment
from model.profile import Profile, build_profile, score
from model.replay import ReplayIndex
from model.spoofing import detect_scripted_attempts
from model.stream import judge_rows
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds

THRESHOLDS = compute_thresholds()


class KeyatlasPipeline:
    """The server's work for an attempt, without storage."""

    def __init__(self, enrolment: Enrolment, effort: float) -> None:
        self.model: Model = train(enrolment, TrainingSettings(effort=effort))
        self.profiles: dict[str, Profile] = {}
        self.replay_indexes: dict[str, ReplayIndex] = {}
        for name, rows in enrolment.group_rows_by_person().items():
            enrolled = self.model.encode(enrolment.keys_ms[rows])
            self.profiles[name] = build_profile(self.model, enrolled, enrolled[:0])
            self.replay_indexes[name] = ReplayIndex(np.arange(len(rows)), enrolment.keys_ms[rows])

    def score_attempt(self, claimed: list[str], keys_ms: np.ndarray) -> object:
        features = self.model.encode(keys_ms)
        [risk] = score(self.model, self.profiles[claimed[0]], features)
        state = UserState(self.profiles[claimed[0]], self.replay_indexes[claimed[0]])
        probe = Probe(10**9, float(risk), bool(detect_scripted_attempts(keys_ms)[0]), keys_ms[0])
        return decide_attempt(state, probe, THRESHOLDS), self.model.project(features)

    def score_attempts(self, attempts: Enrolment) -> object:
        features = self.model.encode(attempts.keys_ms)
        scored = judge_rows(
            self.model, self.profiles, attempts.person, features, THRESHOLDS, adapt=False
        )
        return scored, self.model.project(features)


def print_comparison(
    label: str, keyatlas_value: float, stock_value: float, unit: str, *, is_rate: bool = False
) -> None:
    ratio = keyatlas_value / stock_value if is_rate else stock_value / keyatlas_value
    print_row(
        label, f"{keyatlas_value:,.3g} {unit}", f"{stock_value:,.4g} {unit}", f"{ratio:.1f} times"
    )


def warm_up(user_count: int) -> None:
    """Train both pipelines briefly, so that no measurement includes imports or compilation."""
    sample = Workload(min(user_count, 22)).generate_attempts(0, 200)
    map_kind = next(iter(stock.MAP_FITTERS))
    stock.StockPipeline.from_network(stock.train_network(sample, 2), sample, map_kind)
    train(sample, TrainingSettings(effort=0.02))


def measure_call[T](function: Callable[..., T], *args: object) -> tuple[T, float]:
    """Return the result of `function(*args)` and its elapsed time in seconds."""
    started = time.perf_counter()
    return function(*args), time.perf_counter() - started


def compare_http(
    pipeline: stock.StockPipeline, workload: Workload, effort: float, seconds: float
) -> None:
    with tempfile.TemporaryDirectory() as directory:
        with serve_stock_pipeline(pipeline, Path(directory)) as url:
            stock_result = LoadGenerator(url, "", workload, 0, seconds).start().result()
        deployment = workload.create_deployment(Path(directory))
        deployment.call(change_settings, {"training_effort": effort})
        deployment.call(retrain_model)
        with deployment.serve() as server:
            token = deployment.create_token("agent")
            result = LoadGenerator(server.url, token, workload, 0, seconds).start().result()
    rates = result.per_second, stock_result.per_second
    print_comparison("Over HTTP, 32 clients", *rates, "a second", is_rate=True)


def main(
    people: int = 51,
    stock_steps: int = stock.STEPS,
    many: int = 100_000,
    seconds: float = 15,
    effort: float = 1,
) -> None:
    workload = Workload(people)
    enrolment = workload.generate_attempts(0, workload.repetitions)
    probes = workload.generate_attempts(workload.repetitions, many // people + 1).take(slice(many))
    singles = cycle([([probes.person[row]], probes.keys_ms[[row]]) for row in range(0, many, 97)])
    warm_up(people)

    network, network_s = measure_call(stock.train_network, enrolment, stock_steps)
    pipelines, map_s = {}, {}
    for kind in stock.MAP_FITTERS:
        pipelines[kind], map_s[kind] = measure_call(
            stock.StockPipeline.from_network, network, enrolment, kind
        )
    keyatlas, training_s = measure_call(KeyatlasPipeline, enrolment, effort)
    print_comparison("Training network and map", training_s, network_s + min(map_s.values()), "s")

    # openTSNE's transform is too slow to repeat.
    single_s = {
        kind: measure_median_seconds(
            lambda pipeline=pipeline: pipeline.score_attempts(*next(singles)),
            1 if kind == "opentsne" else 100,
        )
        for kind, pipeline in pipelines.items()
    }
    keyatlas_s = measure_median_seconds(lambda: keyatlas.score_attempt(*next(singles)), 2000)
    stock_s = min(single_s.values())
    print_comparison("One attempt in process", 1000 * keyatlas_s, 1000 * stock_s, "ms")

    sample = probes.take(slice(0, many, 50))
    sample_s = {
        kind: measure_median_seconds(
            partial(pipeline.score_attempts, sample.person.tolist(), sample.keys_ms), 1
        )
        for kind, pipeline in pipelines.items()
    }
    fastest = pipelines[min(sample_s, key=sample_s.__getitem__)]
    _, stock_s = measure_call(fastest.score_attempts, probes.person.tolist(), probes.keys_ms)
    keyatlas_s = measure_median_seconds(lambda: keyatlas.score_attempts(probes), 3)
    print_comparison(f"{many:,} attempts scored and projected", keyatlas_s, stock_s, "s")

    compare_http(pipelines[min(single_s, key=single_s.__getitem__)], workload, effort, seconds)
    print(
        f"Stock, in seconds: network {network_s:.1f}, maps {map_s}, one attempt {single_s}, "
        f"2% of the bulk attempts {sample_s}"
    )


if __name__ == "__main__":
    typer.run(main)
