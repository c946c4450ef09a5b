"""The stock pipeline behind FastAPI, with one DuckDB commit for each attempt."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.stock.pipeline import StockPipeline
from tests.support.deployment import reserve_port, wait_until


class StockAttempt(BaseModel):
    id: str
    user: str
    keys: list[tuple[float, float]]


def create_app(pipeline: StockPipeline, database: duckdb.DuckDBPyConnection) -> FastAPI:
    database.execute("""
        CREATE TABLE attempts (
            id VARCHAR PRIMARY KEY, name VARCHAR, timings BLOB, score DOUBLE, verdict VARCHAR,
            x DOUBLE, y DOUBLE
        )""")
    app = FastAPI()
    # Neither library's `transform` may be called from two threads at once.
    transform_lock = threading.Lock()

    @app.post("/api/v1/attempts")
    def post_attempt(attempt: StockAttempt) -> dict[str, Any]:
        with transform_lock:
            [score], [accepted], [(x, y)] = pipeline.score_attempts(
                [attempt.user], np.array([attempt.keys])
            )
        verdict = "accepted" if accepted else "flagged"
        # The same byte column as keyatlas uses, since DuckDB commits a nested list slowly.
        timings = np.array(attempt.keys).tobytes()
        row = [attempt.id, attempt.user, timings, float(score), verdict, float(x), float(y)]
        with database.cursor() as cursor:
            cursor.execute("INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return {"id": attempt.id, "verdict": verdict}

    return app


@contextmanager
def serve_stock_pipeline(pipeline: StockPipeline, directory: Path) -> Iterator[str]:
    """Serve in this process and yield the URL. Generate the load in another process."""
    port = reserve_port()
    with duckdb.connect(directory / "stock.duckdb") as database:
        app = create_app(pipeline, database)
        server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning"))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
