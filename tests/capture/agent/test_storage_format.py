"""The paths and contents of the agent's files are a released format."""

import hashlib
import json

import pytest

from capture.agent.client import AgentPassword
from capture.agent.storage import AgentStorage

ADDRESS = "https://keyatlas.invalid"
PASSWORD = AgentPassword("abcdef", closing_return=True)
STORED_PASSWORD = {"text": "abcdef", "closing_return": True}
ATTEMPT = {"id": "7c1e", "user": "jsmith", "keys": [[0, 50], [100, 150]]}
STORED_RECORD = {"attempt": ATTEMPT, "password": STORED_PASSWORD}
SERVER_PATH = "agent/" + hashlib.sha256(ADDRESS.encode()).hexdigest()[:16]
SPOOL_OPENERS = {
    f"{SERVER_PATH}/logins": AgentStorage.open_login_spool,
    f"{SERVER_PATH}/enrolment-{hashlib.sha256(b'jsmith').hexdigest()[:16]}": (
        lambda storage: storage.open_enrolment_spool("JSmith")
    ),
}


def write_file(path, text):
    path.parent.mkdir(parents=True)
    path.write_text(text)


def test_storage_reads_released_device_file(tmp_path):
    write_file(tmp_path / "agent" / "device", "agent-0123")

    assert AgentStorage(tmp_path, ADDRESS).get_device_id() == "agent-0123"


def test_storage_reads_released_password_file(tmp_path):
    write_file(tmp_path / SERVER_PATH / "password.json", json.dumps(STORED_PASSWORD))

    assert AgentStorage(tmp_path, ADDRESS).load_password() == PASSWORD


@pytest.mark.parametrize("spool_path", SPOOL_OPENERS, ids=["login", "enrolment"])
def test_spool_reads_released_attempt_file(tmp_path, spool_path):
    write_file(tmp_path / spool_path / "01772000000000000000-7c1e.json", json.dumps(STORED_RECORD))

    [spooled] = SPOOL_OPENERS[spool_path](AgentStorage(tmp_path, ADDRESS)).list_pending()

    assert (spooled.attempt, spooled.password) == (ATTEMPT, PASSWORD)


def test_spool_writes_released_attempt_file(tmp_path):
    AgentStorage(tmp_path, ADDRESS).open_login_spool().add(ATTEMPT, PASSWORD)

    [path] = tmp_path.glob(f"{SERVER_PATH}/logins/{'[0-9]' * 20}-7c1e.json")
    assert json.loads(path.read_text()) == STORED_RECORD
