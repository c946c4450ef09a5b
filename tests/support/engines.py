"""A pytest plugin that chooses the database engine of each test's deployments.

The modules in `BOTH_ENGINE_MODULES` run on DuckDB and on PostgreSQL, and the others on DuckDB.
`KEYATLAS_TEST_ENGINE=postgres` runs them all on PostgreSQL, except tests marked `duckdb_only`.
"""

import os

import pytest

from tests.support.deployment import Deployment
from tests.support.postgres import run_postgres

IS_POSTGRES_DEFAULT = os.environ.get("KEYATLAS_TEST_ENGINE") == "postgres"
BOTH_ENGINE_MODULES = (
    "auth.test_sign_in",
    "feeds.test_audit_events",
    "policy.test_service",
    "review.test_queue",
    "review.test_scope",
    "verification.test_own_passwords",
)
DEPLOYMENT_FIXTURES = frozenset({"empty_deployment", "review_deployment", "trained_deployment"})


def pytest_configure(config):
    config.addinivalue_line("markers", "duckdb_only: depends on the DuckDB file or its one process")


def pytest_generate_tests(metafunc):
    if (
        not IS_POSTGRES_DEFAULT
        and metafunc.module.__name__.endswith(BOTH_ENGINE_MODULES)
        and not DEPLOYMENT_FIXTURES.isdisjoint(metafunc.fixturenames)
        and not metafunc.definition.get_closest_marker("duckdb_only")
    ):
        engines = ["duckdb", pytest.param("postgres", marks=pytest.mark.slow)]
        metafunc.parametrize("engine", engines, indirect=True)


def pytest_runtest_setup(item):
    if IS_POSTGRES_DEFAULT and item.get_closest_marker("duckdb_only"):
        pytest.skip("KEYATLAS_TEST_ENGINE=postgres, and the test is specific to DuckDB")


@pytest.fixture(scope="session")
def postgres_cluster():
    with run_postgres() as cluster:
        yield cluster


@pytest.fixture
def postgres(postgres_cluster):
    """The session's cluster. The databases that the test creates are dropped after it."""
    with postgres_cluster.drop_databases_on_exit():
        yield postgres_cluster


@pytest.fixture(scope="session", autouse=True)
def select_default_engine(request):
    """Make the fixtures of wider scopes follow `KEYATLAS_TEST_ENGINE` too."""
    if IS_POSTGRES_DEFAULT:
        Deployment.postgres = request.getfixturevalue("postgres_cluster")


@pytest.fixture(autouse=True)
def engine(request):
    """The name of the engine of the deployments that this test creates."""
    name = getattr(request, "param", "postgres" if IS_POSTGRES_DEFAULT else "duckdb")
    with pytest.MonkeyPatch.context() as patch:
        if name == "postgres":
            patch.setattr(Deployment, "postgres", request.getfixturevalue("postgres"))
        yield name
