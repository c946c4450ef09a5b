import pytest

from keyatlas.application import open_application


@pytest.fixture
def empty_context(empty_deployment):
    with open_application(empty_deployment.data_directory) as context:
        yield context
