import re
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.capture.agent.process import AgentProcess
from tests.capture.fake_server import TOKEN, run_fake_server
from tests.support.deployment import wait_until
from tests.support.xvfb import start_virtual_display

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGES = ("capture", "model", "store", "keyatlas", "dashboard")


MAX_AGENT_SIZE_BYTES = 20_000_000


@pytest.fixture(scope="module")
def agent_wheel(tmp_path_factory):
    """The keyatlas-agent wheel, built from its source distribution."""
    directory = tmp_path_factory.mktemp("agent-wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT / "agent"]
    subprocess.run(build, check=True, capture_output=True)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def agent_environment(agent_wheel, tmp_path_factory):
    """A new virtual environment with keyatlas-agent and its dependencies, byte-compiled."""
    directory = tmp_path_factory.mktemp("agent-environment")
    venv.create(directory, symlinks=True)
    pip = [sys.executable, "-I", "-m", "pip", "--python", directory]
    subprocess.run([*pip, "install", "--compile", agent_wheel], check=True, capture_output=True)
    return directory


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        directory,
        ROOT,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


def test_wheel_contains_every_package_file(unpacked_wheel):
    def list_files(root):
        found = (path for package in PACKAGES for path in (root / package).rglob("*.*"))
        return {path.relative_to(root) for path in found if "__pycache__" not in path.parts}

    assert list_files(unpacked_wheel) == list_files(ROOT)


def test_demo_runs_from_wheel_outside_checkout(unpacked_wheel, empty_deployment, monkeypatch):
    monkeypatch.chdir(empty_deployment.path.parent)
    env = {"PYTHONPATH": str(unpacked_wheel), "PYTHONDONTWRITEBYTECODE": ""}
    with empty_deployment.serve(command="demo", env=env) as server:
        api = server.api()
        wait_until(
            lambda: any(each["score"] for each in api.get("/api/v1/attempts").json()["items"])
        )
        assert api.get("/assets/map.js").is_success
    # Python compiles what it imports, which shows whose files were run.
    assert list(unpacked_wheel.glob("__pycache__/streamlit_app.*"))


def test_agent_installation_is_under_size_limit(agent_environment):
    size_bytes = sum(path.lstat().st_size for path in agent_environment.rglob("*"))

    assert size_bytes < MAX_AGENT_SIZE_BYTES


def test_agent_wheel_shares_no_file_with_server_wheel(agent_wheel, unpacked_wheel):
    with ZipFile(agent_wheel) as wheel:
        top_level_names = {Path(name).parts[0] for name in wheel.namelist()}

    assert "keyatlas_agent" in top_level_names
    assert top_level_names.isdisjoint(path.name for path in unpacked_wheel.iterdir())


def test_agent_wheel_imports_only_its_own_package(agent_wheel):
    with ZipFile(agent_wheel) as wheel:
        sources = [wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".py")]

    assert not re.findall(rf"\b(?:from|import) (?:{'|'.join(PACKAGES)})[. \n]", "".join(sources))


def test_installed_client_imports_without_server(agent_environment):
    command = [agent_environment / "bin" / "python", "-I", "-c", "import keyatlas_agent.client"]

    assert subprocess.run(command).returncode == 0


def test_installed_agent_logs_in(agent_environment, tmp_path):
    with start_virtual_display() as display, run_fake_server() as server:
        display.focus(display.window)
        agent = AgentProcess(
            display,
            tmp_path,
            ["login", "--server", server.url, "--user", "jsmith"],
            program=[agent_environment / "bin" / "keyatlas-agent"],
            KEYATLAS_TOKEN=TOKEN,
            PYTHONPATH="",
        )
        with closing(agent):
            agent.expect("Listening").type("abcdef\n")

            assert agent.expect("Accepted.").wait_for_exit() == 0
