from contextlib import ExitStack, closing

import pytest

from keyatlas.features.configuration.service.settings import change_settings, set_password
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from tests.capture.agent.live_server import InvitedUser
from tests.capture.agent.process import AgentProcess
from tests.capture.fake_server import run_fake_server
from tests.support.deployment import Deployment
from tests.support.xvfb import start_virtual_display


@pytest.fixture(scope="package")
def shared_display():
    with start_virtual_display() as display:
        yield display


@pytest.fixture
def display(shared_display):
    shared_display.focus(shared_display.window)
    return shared_display


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A server with a short password and no model: it stores timings but scores nothing."""
    deployment = Deployment(tmp_path_factory.mktemp("untrained") / "home")
    deployment.call(set_password, "abcdef")
    settings = {
        "repetitions": MIN_ENROLMENT_ATTEMPTS,
        "sitting_size": 10,
        "retrain_automatically": False,
    }
    deployment.call(change_settings, settings)
    with deployment.serve() as running:
        yield running


@pytest.fixture
def invited_user(server):
    return InvitedUser(server)


@pytest.fixture
def fake_server():
    with run_fake_server() as server:
        yield server


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def start_agent(display, server, invited_user, data_directory):
    """A function that starts `enrol` with the invitation link, or `login` with an agent token."""
    with ExitStack() as stack:

        def start(
            command, *options, url=server.url, user=invited_user.name, token=None, **process_options
        ):
            if command == "login":
                invited_user.set_consent()
            if token is None:
                token = (
                    server.deployment.create_token("agent")
                    if command == "login"
                    else invited_user.link
                )
            arguments = [command, "--server", url, "--user", user, *options]
            agent = AgentProcess(
                display, data_directory, arguments, KEYATLAS_TOKEN=token, **process_options
            )
            return stack.enter_context(closing(agent))

        yield start
