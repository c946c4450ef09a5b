import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import expect

from keyatlas.application import open_application
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.training.service.models import retrain_model
from tests.support.browser import launch_chromium
from tests.support.deployment import TIMEOUT_S, Deployment
from tests.support.records import patch_training_in_process
from tests.support.typing_replay import RHYTHM_RNG
from tests.support.typists import write_attempts

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")
expect.set_options(timeout=TIMEOUT_S * 1000 / 2)
# Tests run side by side, and each library's threads would fight over the same cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Numba would optimise UMAP for a minute, to run it on a few hundred rows.
os.environ.setdefault("NUMBA_OPT", "0")

pytest_plugins = ["tests.support.engines"]

QUICK_TRAINING = {"training_effort": 0.05, "retrain_automatically": False}
SLOW_FIXTURES = frozenset({"real_data", "server"})
MAIN_MODULE = sys.modules["__main__"]


# First, so that `-m` sees the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by their fixtures, and reject duplicate ids, of which xdist would run only one."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
        if not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    id_counts = Counter(item.nodeid for item in items)
    if duplicate_ids := [node_id for node_id, count in id_counts.items() if count > 1]:
        raise pytest.UsageError(f"Several tests have the same id: {duplicate_ids}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Start commands from their executable in the end-to-end tests, and fork them elsewhere."""
    Deployment.uses_fork = not item.nodeid.startswith("tests/e2e/")


@pytest.fixture(autouse=True)
def restore_main_module():
    """Streamlit's AppTest leaves a page as `__main__`, which a spawned process would run."""
    sys.modules["__main__"] = MAIN_MODULE


@pytest.fixture(autouse=True)
def seed_rhythm_rng(request):
    """Make generated typing independent of the tests that ran before."""
    RHYTHM_RNG.seed(request.node.nodeid)


@pytest.fixture(scope="session")
def real_data():
    """The directory of the public data sets."""
    directory = os.environ.get("KEYATLAS_DATA")
    if not directory:
        pytest.skip("KEYATLAS_DATA does not name the directory of public data sets")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def cmu_file(real_data):
    return real_data / "cmu" / "DSL-StrongPasswordData.csv"


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def copy_trained_deployment(tmp_path_factory):
    """A function that copies a deployment with the `ENROLLED` simulated users and a model."""
    directory = tmp_path_factory.mktemp("trained")
    original = Deployment(directory / "home")
    original.call(change_settings, QUICK_TRAINING)
    original.run("import", write_attempts(directory / "enrolment.csv"))
    with pytest.MonkeyPatch.context() as patch:
        patch_training_in_process(patch)
        original.call(retrain_model)
    return lambda: Deployment(
        shutil.copytree(original.path, tmp_path_factory.mktemp("copy") / "home")
    )


@pytest.fixture
def empty_deployment(tmp_path):
    """A deployment whose data directory does not exist yet."""
    return Deployment(tmp_path / "home")


@pytest.fixture
def trained_deployment(copy_trained_deployment):
    """This test's own copy of the trained deployment."""
    return copy_trained_deployment()


@pytest.fixture
def context(trained_deployment):
    """The application, open in this process on `trained_deployment`."""
    with open_application(trained_deployment.data_directory) as application:
        yield application


@pytest.fixture(scope="module")
def server(copy_trained_deployment):
    """A server on a trained deployment, shared by the tests of one module."""
    with copy_trained_deployment().serve() as running:
        yield running
