"""Every page with scored logins but no trained model, and so no map positions."""

import pytest

from dashboard.navigation import PAGES
from keyatlas.application import open_application
from keyatlas.core.http.server_context import ServerContext, register_server_context
from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.permissions import Actor, Role
from tests.dashboard.test_roles import run_page_as
from tests.support.deployment import Deployment
from tests.support.records import send_traffic
from tests.support.typists import REPETITIONS, write_attempts


@pytest.fixture(scope="module")
def untrained_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("untrained")
    deployment = Deployment(directory / "home")
    deployment.run("import", write_attempts(directory / "in.csv", first=REPETITIONS - 5, count=5))
    with (
        open_application(deployment.data_directory) as context,
        register_server_context(ServerContext(context, ListenConfig())),
    ):
        assert "flagged" in {login.verdict for login in send_traffic(context)}
        yield


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.module)
def test_page_draws_without_trained_model(untrained_server, monkeypatch, page):
    app = run_page_as(Actor("someone", Role.ADMIN), page, monkeypatch)

    assert [error.value for error in app.error] == []
