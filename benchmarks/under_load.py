"""Measures latency with dashboards open, the delay to the screen, and memory.

python -m benchmarks.under_load latency DIR [--per-second 200] [--seconds 30]

python -m benchmarks.under_load soak DIR [--minutes 20]

`benchmarks.data_directory` builds the directory, which is copied and not modified.
"""

import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import typer
from playwright.sync_api import Page

from benchmarks.browsing import open_page
from benchmarks.data_directory import UNUSED_REPETITIONS
from benchmarks.interfaces import list_page_paths, wait_until_ready
from benchmarks.load_generator import LoadGenerator
from benchmarks.workload import Workload, print_row
from tests.support.browser import launch_chromium
from tests.support.deployment import Deployment, Server

DASHBOARD_PATHS = ("/", "/", "/review")
LOWEST_PRIORITY = 19
RENDER_DELAY_SCRIPT = Path(__file__).with_name("render_delay.js").read_text(encoding="utf-8")

app = typer.Typer()


@contextmanager
def serve_with_dashboards(data_path: Path) -> Iterator[tuple[Server, list[Page], Workload]]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        deployment = Deployment(shutil.copytree(data_path, Path(directory, "home")))
        server = stack.enter_context(deployment.serve())
        browser = stack.enter_context(launch_chromium())
        pages = [stack.enter_context(server.page(browser)) for _ in DASHBOARD_PATHS]
        for page, path in zip(pages, DASHBOARD_PATHS, strict=True):
            open_page(page, path)
        wait_until_ready(server)
        yield server, pages, Workload(server.api().get("/api/v1/live/summary").json()["people"])


def lower_browser_priority() -> None:
    """Give Chromium the lowest CPU priority, as real viewers render on other machines."""
    for child in psutil.Process().children(recursive=True):
        if "chrom" in child.name():
            for thread in child.threads():
                psutil.Process(thread.id).nice(LOWEST_PRIORITY)
            # Linux may schedule CPU time by session first, and Chromium has one of its own.
            if (session := Path(f"/proc/{child.pid}/autogroup")).exists():
                session.write_text(str(LOWEST_PRIORITY))


@app.command("latency")
def measure_latency(
    data_path: Path,
    seconds: float = 30,
    training_seconds: float = 90,
    per_second: float = 200,
    render_samples: int = 60,
) -> None:
    with serve_with_dashboards(data_path) as (server, pages, workload):
        token = server.deployment.create_token("agent")

        def create_load(run: int, seconds: float) -> LoadGenerator:
            return LoadGenerator(
                server.url, token, workload, run * UNUSED_REPETITIONS, seconds, per_second
            )

        delays_ms = []
        for login in islice(workload.iter_logins(UNUSED_REPETITIONS), render_samples):
            delays_ms.append(
                pages[0].locator("li[data-seq]").first.evaluate(RENDER_DELAY_SCRIPT, login)
            )
            time.sleep(0.2)
        print_row("Sent to on screen", f"p95 {np.percentile(delays_ms, 95):.0f} ms")
        lower_browser_priority()
        print_row("Three dashboards open", create_load(2, seconds).start().result())

        future = create_load(3, training_seconds).start()
        time.sleep(min(5, training_seconds / 2))
        started = time.time()
        subprocess.run(server.deployment.build_command("train"), check=True, capture_output=True)
        ended, includes_swap = time.time(), not future.done()
        result = future.result().select_interval(started, ended + 5)
        covered = "with the swap" if includes_swap else "the load ended before the swap"
        print_row(f"While retraining ({ended - started:.0f} s, {covered})", result)


@app.command("soak")
def measure_memory(data_path: Path, minutes: float = 20, per_second: float = 50) -> None:
    """Print peak memory per minute, with two pages open and a third navigating."""
    with serve_with_dashboards(data_path) as (server, pages, workload):
        token, process = server.deployment.create_token("agent"), psutil.Process(server.process.pid)
        load = LoadGenerator(
            server.url, token, workload, UNUSED_REPETITIONS, 60 * minutes, per_second
        )
        future, paths = load.start(), cycle(list_page_paths(server).values())
        for minute in range(1, math.ceil(minutes) + 1):
            end, sizes_mb = time.monotonic() + 60 * min(1, minutes - minute + 1), []
            while time.monotonic() < end:
                open_page(pages[-1], next(paths))
                time.sleep(max(0.0, min(8, end - time.monotonic())))
                sizes_mb.append(process.memory_info().rss >> 20)
            print_row(f"Minute {minute}", f"{max(sizes_mb)} MB")
        print_row("Latency", future.result())


if __name__ == "__main__":
    app()
