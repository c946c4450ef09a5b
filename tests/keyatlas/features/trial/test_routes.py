import pytest
from fastapi.testclient import TestClient

from keyatlas.features.trial.routes import MAX_ENROLMENT_SIZE
from keyatlas.server.trial_app import create_trial_app
from tests.support.typing_replay import generate_steady_keys
from tests.support.typists import ENROLLED

*ENROLMENT, PROBE = ENROLLED[0].generate_attempts(0, 11).tolist()


@pytest.fixture
def client():
    return TestClient(create_trial_app(), base_url="http://127.0.0.1")


@pytest.mark.parametrize(
    "changes",
    [
        {"enrolment": ENROLMENT[:4]},
        {"enrolment": [PROBE] * (MAX_ENROLMENT_SIZE + 1)},
        {"probe": PROBE[:-1]},
        {"probe": PROBE[::-1]},
    ],
)
def test_trial_rejects_invalid_request(client, changes):
    response = client.post("/api/v1/trial", json={"enrolment": ENROLMENT, "probe": PROBE} | changes)

    assert response.status_code == 422
    assert next(iter(changes)) in response.json()["detail"]


def test_trial_flags_scripted_probe(client):
    body = {"enrolment": ENROLMENT, "probe": generate_steady_keys(11)}

    assert client.post("/api/v1/trial", json=body).json()["verdict"] == "flagged"


def test_trial_rejects_other_host_name(client):
    assert client.get("/", headers={"Host": "keyatlas.invalid"}).status_code == 400
