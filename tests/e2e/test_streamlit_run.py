import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.deployment import reserve_port
from tests.support.typists import ENROLLED, build_login_body

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def start_streamlit(deployment, port, working_directory):
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "streamlit",
            "run",
            ROOT / "streamlit_app.py",
            f"--server.port={port}",
        ],
        cwd=working_directory,
        env={**os.environ, "KEYATLAS_HOME": str(deployment.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_streamlit_run_serves_pages_and_api(trained_deployment, browser):
    port, token = reserve_port(), trained_deployment.create_token("agent")
    with start_streamlit(trained_deployment, port, ROOT) as process, browser.new_page() as page:
        try:
            link = next(filter(None, (re.search(r"http\S+welcome\S+", n) for n in process.stdout)))
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False) as client:
                client.post(
                    f"http://127.0.0.1:{port}/api/v1/attempts",
                    json=build_login_body(ENROLLED[0]),
                    headers={"Authorization": f"Bearer {token}"},
                ).raise_for_status()
            page.goto(link[0])
            page.fill("[name=name]", "first")
            page.fill("[name=password]", "correct horse battery")
            page.keyboard.press("Enter")
            assert ENROLLED[0].name in page.locator("li[data-seq]").inner_text(timeout=60_000)
        finally:
            process.terminate()
