"""The benchmarks' simulated users and logins, with timing and output helpers."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from capture.simulation import SITTING_SIZE, SimulatedTypist, simulate_typists
from model.enrolment import Enrolment
from tests.support.deployment import Deployment
from tests.support.typists import write_attempts

IMPOSTOR_INTERVAL = 20


@dataclass(frozen=True)
class Workload:
    user_count: int = 51
    repetitions: int = 200
    seed: int = 7

    @property
    def typists(self) -> list[SimulatedTypist]:
        return simulate_typists(self.user_count, seed=self.seed)

    def generate_attempts(self, first_repetition: int, repetition_count: int) -> Enrolment:
        """Return `repetition_count` attempts of each user, from `first_repetition` on."""
        typists = self.typists
        return Enrolment(
            np.concatenate(
                [typist.generate_attempts(first_repetition, repetition_count) for typist in typists]
            ),
            np.repeat([typist.name for typist in typists], repetition_count),
            np.tile(
                np.arange(first_repetition, first_repetition + repetition_count) // SITTING_SIZE
                + 1,
                len(typists),
            ),
        )

    def create_deployment(self, directory: Path) -> Deployment:
        """Return an untrained deployment in `directory`, with every user enrolled."""
        deployment = Deployment(directory / "home")
        file = write_attempts(directory / "enrolment.csv", self.typists, count=self.repetitions)
        deployment.run("import", file)
        return deployment

    def iter_logins(self, first_repetition: int = 0) -> Iterator[dict[str, object]]:
        """Yield unique logins of each user in turn. One in `IMPOSTOR_INTERVAL` is an impostor's."""
        typists, login_numbers = self.typists, count(1)
        for start in count(self.repetitions + first_repetition, SITTING_SIZE):
            sittings = [typist.generate_attempts(start, SITTING_SIZE) for typist in typists]
            for repetition, typist_index in np.ndindex(SITTING_SIZE, len(typists)):
                claimed = typists[typist_index - (next(login_numbers) % IMPOSTOR_INTERVAL == 0)]
                attempt_id = uuid.uuid4().hex
                keys = sittings[typist_index][repetition].tolist()
                yield {"id": attempt_id, "session": attempt_id, "user": claimed.name, "keys": keys}

    def iter_request_bodies(self, first_repetition: int = 0) -> Iterator[bytes]:
        """Yield the logins of `iter_logins` as JSON."""
        return (json.dumps(login).encode() for login in self.iter_logins(first_repetition))


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the elapsed time of one call of `function`."""
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def measure_median_seconds(function: Callable[[], object], run_count: int) -> float:
    """Return the median elapsed time of `run_count` calls, after one warm-up call."""
    function()
    return float(np.median([measure_seconds(function) for _ in range(run_count)]))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
