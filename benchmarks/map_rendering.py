"""Measures how fast Chromium draws the map without a GPU, on a synthetic layout.

python -m benchmarks.map_rendering [USERS ...]
"""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
from playwright.sync_api import Browser, Page, Route

from keyatlas.features.visualisation.map.hues import assign_hues
from keyatlas.features.visualisation.map.schemas import Cluster, MapPoint
from keyatlas.server.static_files import create_static_files
from model.mapping.radial import build_circle
from tests.support.browser import launch_chromium

# Requests to it are answered from files, and never reach the network.
ORIGIN = "http://benchmark.invalid"
PAGE_HTML = '<body style="margin: 0; font-family: sans-serif"><div id="map" style="height: 100vh">'
CALL_JS = "async ([name, argument]) => (await import('/map_rendering.js'))[name](argument)"
VIEWPORT_PX = (900, 600)
CLOUD_POINT_COUNT, MAX_POINTS_PER_CLOUD = 20_000, 120
LOGIN_COUNT, SAMPLE_COUNT, DRAG_FRAME_COUNT = 300, 20, 120


def build_clusters(user_count: int, rng: np.random.Generator) -> list[Cluster]:
    """Return clusters on a grid of 4 map units, with as many points as the server sends."""
    column_count = math.ceil(math.sqrt(1.5 * user_count))
    centres = [(4.0 * (n % column_count), 4.0 * (n // column_count)) for n in range(user_count)]
    shape = (min(MAX_POINTS_PER_CLOUD, CLOUD_POINT_COUNT // user_count), 2)
    return [
        Cluster(
            str(index),
            f"user-{index}",
            centre,
            [(centre + build_circle(1.7, 48)).round(3).tolist()],
            cloud=rng.normal(centre, 0.6, shape).round(2).tolist(),
            hue=hue,
        )
        for index, (centre, hue) in enumerate(zip(centres, assign_hues(centres), strict=True))
    ]


def build_login(seq: int, clusters: list[Cluster], rng: np.random.Generator) -> MapPoint:
    """Return an accepted login or, for one `seq` in twelve, one flagged in another's cloud."""
    claimed, other = (clusters[index] for index in rng.integers(len(clusters), size=2))
    if seq % 12:
        return MapPoint(seq, *claimed.cloud[0], "accepted", claimed.id)
    return MapPoint(seq, *other.cloud[0], "flagged", claimed.id)


@contextmanager
def open_map_page(browser: Browser) -> Iterator[Page]:
    """Yield a page that holds only the map."""
    static_files = create_static_files()
    scripts = {
        "map_rendering.js": str(Path(__file__).with_suffix(".js")),
        "assets/plotly.min.js": str(files("plotly") / "package_data" / "plotly.min.js"),
    }

    def handle_request(route: Route) -> None:
        if not (path := route.request.url.removeprefix(f"{ORIGIN}/")):
            route.fulfill(body=PAGE_HTML, content_type="text/html")
        else:
            asset_path, _ = static_files.lookup_path(path.removeprefix("assets/"))
            route.fulfill(path=scripts.get(path, asset_path))

    with browser.new_page(viewport={"width": VIEWPORT_PX[0], "height": VIEWPORT_PX[1]}) as page:
        page.route("**/*", handle_request)
        page.goto(ORIGIN)
        yield page


def measure_browser_cpu_s() -> float:
    """Return the CPU time that all of Chromium's processes have used."""
    children = psutil.Process().children(recursive=True)
    return sum(sum(each.cpu_times()[:2]) for each in children if "chrom" in each.name())


def print_measurements(page: Page, user_count: int) -> None:
    def measure(label: str, calls: list[tuple[str, object]], divisor: int = 1) -> None:
        started_cpu_s, started_s = measure_browser_cpu_s(), time.perf_counter()
        for call in calls:
            page.evaluate(CALL_JS, list(call))
        cpu_s, elapsed_s = measure_browser_cpu_s() - started_cpu_s, time.perf_counter() - started_s
        to_mean_ms = 1000 / len(calls) / divisor
        print(
            f"  {label}: {cpu_s * to_mean_ms:.0f} ms of CPU, {elapsed_s * to_mean_ms:.0f} elapsed"
        )

    rng = np.random.default_rng(0)
    clusters = build_clusters(user_count, rng)
    logins = [asdict(build_login(seq, clusters, rng)) for seq in range(LOGIN_COUNT + SAMPLE_COUNT)]
    scene = {"clusters": [asdict(each) for each in clusters], "points": logins[:LOGIN_COUNT]}
    print(f"{user_count:,} users")
    measure("First draw, with loading Plotly", [("drawScene", json.dumps(scene))])
    measure("A login", [("addLogin", login) for login in logins[LOGIN_COUNT:]])
    measure("Framing an attempt", [("selectLogin", login) for login in logins[-5:]])
    measure("Redrawing the whole map", [("redrawWholeMap", None)] * 5)
    measure("A frame of a drag", [("drag", DRAG_FRAME_COUNT)], DRAG_FRAME_COUNT)
    measure("The clouds alone, as scatter markers", [("drawAsMarkers", None)] * 3)


def main(users: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    with launch_chromium() as browser:
        for user_count in users or [51, 1000]:
            with open_map_page(browser) as page:
                print_measurements(page, user_count)


if __name__ == "__main__":
    typer.run(main)
