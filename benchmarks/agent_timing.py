"""Measures the agent's timing error under CPU load, its start-up time and its timeout.

python -m benchmarks.agent_timing [--attempts N] [--spinners N] [--starts N]

Requires Xvfb. The agent and the server are separate processes with temporary data directories.
`--spinners` is the number of busy-loop processes, by default one per core.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import typer

from keyatlas.core.settings import DEFAULT_PASSWORD
from keyatlas.features.configuration.service.settings import set_password
from tests.capture.agent.live_server import InvitedUser, suspend_server
from tests.capture.agent.process import AgentProcess
from tests.support.deployment import Deployment, Server
from tests.support.typing_replay import (
    compute_intervals_ms,
    compute_residual_errors_ms,
    extract_timings,
)
from tests.support.xvfb import start_virtual_display

ENTRY = DEFAULT_PASSWORD + "\n"
StartAgent = Callable[[int], closing[AgentProcess]]


@contextmanager
def run_busy_loops(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def get_children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_startup_s(start_agent: StartAgent) -> tuple[float, float]:
    """Return the elapsed and CPU time until the agent listens."""
    started, cpu_before_s = time.perf_counter(), get_children_cpu_s()
    with start_agent(1) as agent:
        agent.expect("Listening")
        elapsed_s = time.perf_counter() - started
    return elapsed_s, get_children_cpu_s() - cpu_before_s


def measure_interval_errors_ms(
    start_agent: StartAgent, user: InvitedUser, attempts: int, spinners: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute error of each hold and gap, with and without Xvfb's own delay."""
    rng = np.random.default_rng(0)
    injected = []
    with start_agent(attempts) as agent:
        agent.expect("Listening")
        with run_busy_loops(spinners):
            for _ in range(attempts):
                presses_ms = rng.uniform(50, 180, len(ENTRY)).cumsum()
                releases_ms = presses_ms + rng.uniform(50, 130, len(ENTRY))
                injected.append(agent.type(ENTRY, np.column_stack([presses_ms, releases_ms])))
            agent.wait_for_exit()
    total_errors_ms, residual_errors_ms = [], []
    for login, sent in zip(user.wait_for_logins(attempts), injected, strict=True):
        total_errors_ms.append(
            np.subtract(
                compute_intervals_ms(login["keys"]), compute_intervals_ms(extract_timings(sent))
            )
        )
        residual_errors_ms.append(compute_residual_errors_ms(login["keys"], sent))
    return np.abs(total_errors_ms).ravel(), np.ravel(residual_errors_ms)


def measure_hung_server_wait_s(start_agent: StartAgent, server: Server) -> float:
    with start_agent(1) as agent:
        agent.expect("Listening")
        with suspend_server(server):
            agent.type(ENTRY)
            typed_at = time.perf_counter()
            agent.wait_for_exit()
            return time.perf_counter() - typed_at


def main(attempts: int = 20, spinners: int = os.cpu_count() or 1, starts: int = 7) -> None:
    with tempfile.TemporaryDirectory() as directory, start_virtual_display() as display:
        deployment = Deployment(Path(directory, "server"))
        deployment.call(set_password, DEFAULT_PASSWORD)
        token = deployment.create_token("agent")
        with deployment.serve() as server:
            user = InvitedUser(server).set_consent()

            def start_agent(count: int) -> closing[AgentProcess]:
                login = ["login", "--server", server.url, "--user", user.name, f"--count={count}"]
                agent_directory = Path(directory, "agent")
                return closing(
                    AgentProcess(
                        display, agent_directory, login, long_timeout=False, KEYATLAS_TOKEN=token
                    )
                )

            elapsed_s, cpu_s = np.transpose([measure_startup_s(start_agent) for _ in range(starts)])
            errors_ms, residuals_ms = measure_interval_errors_ms(
                start_agent, user, attempts, spinners
            )
            waited_s = measure_hung_server_wait_s(start_agent, server)

    print(
        f"Start to listening, {starts} starts: median {np.median(cpu_s):.2f} s of CPU, "
        f"median {np.median(elapsed_s):.2f} s and worst {elapsed_s.max():.2f} s elapsed"
    )
    print(
        f"Error of {errors_ms.size} intervals, {spinners} spinners: "
        f"{np.mean(errors_ms <= 5):.1%} within 5 ms, p95 {np.percentile(errors_ms, 95):.1f} ms, "
        f"worst {errors_ms.max():.1f} ms"
    )
    print(f"Worst error beyond Xvfb's delay in taking a key: {residuals_ms.max():.1f} ms")
    print(f"Last key to exit when the server hangs: {waited_s:.2f} s")


if __name__ == "__main__":
    typer.run(main)
