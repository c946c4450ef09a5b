"""An HTTP load generator that runs in its own process and measures latency."""

import asyncio
import multiprocessing
import time
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from itertools import count

import aiohttp
import numpy as np

from benchmarks.workload import Workload

CLIENT_COUNT = 32
MAX_WARM_UP_S = 2.0


@dataclass(frozen=True)
class LoadGenerator:
    """Open loop at `per_second`, or if that is None, closed loop with `CLIENT_COUNT` clients."""

    url: str
    token: str
    workload: Workload
    first_repetition: int
    seconds: float
    per_second: float | None = None

    def start(self) -> Future[LoadResult]:
        """Start sending, and return a future of the result."""
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        future = pool.submit(_run_load, self)
        pool.shutdown(wait=False)
        return future


@dataclass(frozen=True)
class LoadResult:
    """The due time (epoch seconds) and latency of each request after the warm-up."""

    due_at: np.ndarray
    latencies_ms: np.ndarray

    @property
    def per_second(self) -> float:
        answered_at = self.due_at + self.latencies_ms / 1000
        return float((len(answered_at) - 1) / np.ptp(answered_at))

    def select_interval(self, start: float, end: float) -> LoadResult:
        """Return the requests that were due from `start` to `end`, in epoch seconds."""
        within = (start <= self.due_at) & (self.due_at <= end)
        return LoadResult(self.due_at[within], self.latencies_ms[within])

    def __str__(self) -> str:
        p50, p99, worst = np.percentile(self.latencies_ms, [50, 99, 100])
        return f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms of {len(self.due_at):,}"


def _run_load(load: LoadGenerator) -> LoadResult:
    return asyncio.run(_send_all(load))


async def _send_all(load: LoadGenerator) -> LoadResult:
    bodies = load.workload.iter_request_bodies(load.first_repetition)
    headers = {"Authorization": f"Bearer {load.token}", "Content-Type": "application/json"}
    samples: list[tuple[float, float]] = []
    start = time.time()
    warm_up_s = min(MAX_WARM_UP_S, load.seconds)
    end = start + warm_up_s + load.seconds

    async def send(due_at: float) -> None:
        async with session.post("/api/v1/attempts", data=next(bodies)) as response:
            result = await response.json()
        if result.get("verdict") not in ("accepted", "uncertain", "flagged"):
            raise RuntimeError(f"An attempt was not scored: {result}")
        # Latency counts from the due time, which avoids coordinated omission.
        samples.append((due_at, (time.time() - due_at) * 1000))

    async def send_until_end() -> None:
        while time.time() < end:
            await send(time.time())

    async with (
        aiohttp.ClientSession(load.url, headers=headers) as session,
        asyncio.TaskGroup() as group,
    ):
        if load.per_second is None:
            for _ in range(CLIENT_COUNT):
                group.create_task(send_until_end())
        else:
            for due_at in count(start, 1 / load.per_second):
                if due_at > end:
                    break
                await asyncio.sleep(due_at - time.time())
                group.create_task(send(due_at))
    due_at, latencies_ms = np.array(samples).T
    return LoadResult(due_at, latencies_ms).select_interval(start + warm_up_s, end)
