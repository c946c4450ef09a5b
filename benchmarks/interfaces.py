"""Times each read-only API call, page and command on a small and a large data directory.

python -m benchmarks.interfaces SMALL LARGE [--only api|pages|commands] [--people 51] [--runs N]

`benchmarks.data_directory` builds the directories, which are copied and not modified. `--people` is
the number of users in the smaller one.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
import typer
from playwright.sync_api import Page

from benchmarks.browsing import open_page
from benchmarks.data_directory import UNUSED_REPETITIONS
from benchmarks.workload import Workload, measure_seconds, print_row
from dashboard.navigation import PAGES
from tests.support.browser import launch_chromium
from tests.support.deployment import Deployment, Server
from tests.support.typists import write_attempts

USER = "sim-01"
Operations = dict[str, Callable[[], object]]


def wait_until_ready(server: Server) -> None:
    """Wait for the profiles and outlines, which are built in the background after start-up."""
    api = server.api()
    while api.get("/api/v1/live/atlas").json()["pending"]:
        time.sleep(1)


def find_flagged_login(api: httpx.Client) -> Any:
    latest = api.get("/api/v1/attempts", params={"limit": 1000}).json()["items"]
    return next(login for login in latest if login["verdict"] == "flagged")


def build_api_calls(server: Server, user_count: int) -> Operations:
    api = server.api()
    flagged = find_flagged_login(api)
    seq = flagged["seq"]
    logins = Workload(user_count).iter_logins(UNUSED_REPETITIONS)

    def call(method: str, path: str, body: Callable[[], object] = lambda: None) -> httpx.Response:
        return api.request(method, f"/api/v1{path}", json=body()).raise_for_status()

    calls: Operations = {"POST /attempts": partial(call, "POST", "/attempts", logins.__next__)}
    example_paths = {
        "/attempts/{id}": [f"/attempts/{flagged['id']}"],
        "/attempts": ["/attempts", f"/attempts?user={USER}"],
        "/search": ["/search", f"/search?user={USER}", "/search?verdict=unscored"],
        "/live/summary": ["/live/summary", "/live/summary?span=24h"],
        "/live/attempts/{seq}": [f"/live/attempts/{seq}"],
        "/sessions/{seq}": [f"/sessions/{seq}"],
        "/people/{name}": [f"/people/{USER}"],
        "/threshold-preview": ["/threshold-preview?false_match_rate=0.02"],
    }
    for template, methods in api.get("/api/openapi.json").json()["paths"].items():
        template = template.removeprefix("/api/v1")
        for index, path in enumerate(example_paths.get(template, [template]) * ("get" in methods)):
            if api.get(f"/api/v1{path}").is_success:
                calls[f"GET {path if index else template}"] = partial(call, "GET", path)
            else:
                print(f"Not timed, as it is for another role or needs more: GET {path}")
    return calls


def list_page_paths(server: Server) -> dict[str, str]:
    """Return the path of every page and of the costlier linked views, by label."""
    seq = find_flagged_login(server.api())["seq"]
    paths = {f"{each.title} page": f"/{each.url_path * (each is not PAGES[0])}" for each in PAGES}
    return paths | {
        "Review, with a case open": f"/review?attempt={seq}",
        "Audit, re-deriving a decision": f"/audit?attempt={seq}",
        "Explore, around an attempt": f"/explore?attempt={seq}",
        "People, with a person open": f"/people?user={USER}",
        "Map, close-up": f"/map?user={USER}",
    }


def build_page_visits(server: Server, page: Page) -> Operations:
    return {name: partial(open_page, page, path) for name, path in list_page_paths(server).items()}


def build_commands(deployment: Deployment, user_count: int) -> Operations:
    directory = deployment.path.parent
    rows = write_attempts(
        directory / "rows.csv", Workload(user_count).typists, UNUSED_REPETITIONS // 2, 200
    )
    operations: Operations = {}
    for command in (
        ["--help"],
        ["token", "create", "--role", "agent"],
        ["user", "list"],
        ["user", "export", USER, "--out", directory / "own.zip"],
        ["score", rows, "--out", directory / "scores.csv"],
        ["score", rows, "--adapt", "--out", directory / "scores.csv"],
        ["evidence", "export", "--out", directory / "evidence"],
        ["audit", "verify"],
        ["backup", directory / "backup.zip"],
        ["import", rows],
    ):
        words = " ".join(each.name if isinstance(each, Path) else each for each in command)
        operations[f"`{words}`"] = partial(deployment.run, *command)
    return operations


def compare_operations(small: Operations, large: Operations, runs: int) -> None:
    """Print median times. Runs are interleaved, as a shared machine's speed drifts."""
    for name in [each for each in small if each in large]:
        timings_s = [
            [measure_seconds(operations[name]) for operations in (small, large)]
            for _ in range(runs)
        ]
        small_ms, large_ms = 1000 * np.median(timings_s, axis=0)
        print_row(name, f"{small_ms:,.1f}", f"{large_ms:,.1f}", f"{large_ms / small_ms:.1f}")


@contextmanager
def start_server(deployment: Deployment) -> Iterator[Server]:
    started_at = time.perf_counter()
    with deployment.serve() as server:
        print_row("`serve`, until healthy", f"{time.perf_counter() - started_at:.1f} s")
        wait_until_ready(server)
        print_row("`serve`, until the map is drawn", f"{time.perf_counter() - started_at:.1f} s")
        yield server


def main(
    small_directory: Path,
    large_directory: Path,
    only: str = "",
    people: int = 51,
    runs: int | None = None,
) -> None:
    with tempfile.TemporaryDirectory() as directory:
        originals = {"small": small_directory, "large": large_directory}
        deployments = [
            Deployment(shutil.copytree(originals[label], Path(directory, label, "home")))
            for label in originals
        ]
        with ExitStack() as stack:
            servers = [
                stack.enter_context(start_server(each))
                for each in deployments
                if only != "commands"
            ]
            if only in ("", "api"):
                compare_operations(
                    *(build_api_calls(each, people) for each in servers), runs=runs or 25
                )
            if only in ("", "pages"):
                browser = stack.enter_context(launch_chromium())
                pages = [stack.enter_context(server.page(browser)) for server in servers]
                compare_operations(
                    *map(build_page_visits, servers, pages, strict=True), runs=runs or 5
                )
            for server in servers:
                size = psutil.Process(server.process.pid).memory_info().rss >> 20
                print_row("Server memory", f"{size} MB")
        if only in ("", "commands"):
            compare_operations(*(build_commands(each, people) for each in deployments), runs=1)


if __name__ == "__main__":
    typer.run(main)
