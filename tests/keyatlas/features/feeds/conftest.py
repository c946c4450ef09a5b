from contextlib import ExitStack, closing

import pytest

from keyatlas.application import open_application
from tests.keyatlas.features.feeds.receiver import Receiver


@pytest.fixture
def create_receiver():
    """A factory for receivers that are not yet listening. They are closed after the test."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(create_receiver):
    return create_receiver().listen()


@pytest.fixture
def empty_context(empty_deployment):
    """An open application without users, so every login is unscored."""
    with open_application(empty_deployment.data_directory) as opened:
        yield opened
