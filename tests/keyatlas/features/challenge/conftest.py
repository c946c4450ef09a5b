import pytest
from fastapi.testclient import TestClient

from keyatlas.core.http.server_context import ServerContext, register_server_context
from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.initialisation import initialise_deployment
from keyatlas.server.gateway import Gateway


@pytest.fixture(scope="package")
def gateway():
    return Gateway(app=None)


@pytest.fixture
def create_client(context, gateway):
    """A function that returns an HTTP client for the trained deployment, served in process."""
    initialise_deployment(context, CLI_ACTOR, {})
    with register_server_context(ServerContext(context, ListenConfig())):
        yield lambda base_url="http://127.0.0.1:8501", **options: TestClient(
            gateway, base_url=base_url, follow_redirects=False, **options
        )
