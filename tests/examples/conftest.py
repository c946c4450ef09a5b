import pytest

from tests.capture.fake_server import run_fake_server


@pytest.fixture
def fake_server():
    with run_fake_server() as server:
        yield server
