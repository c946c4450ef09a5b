import sys
from datetime import UTC, datetime

import pytest

from capture.agent import uploader as uploader_module
from capture.agent.client import AgentClient, AgentPassword
from capture.agent.errors import AgentError, KeyboardUnavailableError, RequestRejectedError
from capture.agent.heartbeat import send_heartbeats
from capture.agent.platforms import open_keyboard
from capture.agent.prompt import PromptEntry
from capture.agent.storage import AgentStorage, delete_spooled_attempts
from capture.agent.uploader import SpoolUploader, build_attempt
from capture.assembler import Complete
from tests.capture.fake_server import TOKEN
from tests.support.deployment import wait_until

PASSWORD = AgentPassword("abcdef", closing_return=True)


@pytest.fixture(autouse=True)
def long_response_timeout(monkeypatch):
    monkeypatch.setattr(uploader_module, "RESPONSE_TIMEOUT_S", 60)


def build_sample_attempt():
    return build_attempt(PromptEntry(Complete(((0, 50), (100, 150))), datetime.now(UTC)), "device")


@pytest.fixture
def spool(data_directory, fake_server):
    return AgentStorage(data_directory, fake_server.url).open_login_spool()


@pytest.fixture
def create_uploader(spool, fake_server):
    client = AgentClient(fake_server.url, TOKEN)
    return lambda print_message=print: SpoolUploader(
        spool, client.submit_login_attempt, client.fetch_password, print_message
    )


@pytest.mark.parametrize("failure", ["down", "response lost", 429, 503])
def test_uploader_retries_idempotently(failure, create_uploader, fake_server, spool, monkeypatch):
    monkeypatch.setattr(uploader_module, "RESPONSE_TIMEOUT_S", 0.05)
    fake_server.failure = failure
    with create_uploader() as uploader:
        assert uploader.upload_attempt(build_sample_attempt(), PASSWORD) is None
        wait_until(lambda: uploader.last_error)
        fake_server.failure = None
        wait_until(lambda: not uploader.pending_count)

    assert fake_server.post_count >= (1 if failure == "down" else 2)
    assert len(fake_server.attempts) == 1
    assert spool.list_pending() == []


def test_uploader_continues_after_undeliverable_files(
    create_uploader, fake_server, spool, data_directory
):
    spool.add(build_sample_attempt(), PASSWORD).path.write_text("{")
    spool.add(build_sample_attempt(), AgentPassword("the old password", closing_return=True))
    valid = spool.add(build_sample_attempt(), PASSWORD)
    messages = []
    with create_uploader(messages.append) as uploader:
        uploader.wait_for_queue()

    assert [attempt["id"] for attempt in fake_server.attempts] == [valid.attempt["id"]]
    assert len(list(data_directory.rglob("*.refused"))) == 2
    assert "password has changed" in messages[1]


def test_uploader_quarantines_rejected_attempt(create_uploader, fake_server, data_directory):
    fake_server.failure = 422
    with create_uploader() as uploader, pytest.raises(RequestRejectedError, match="Not this one"):
        uploader.upload_attempt(build_sample_attempt(), PASSWORD)

    assert len(list(data_directory.rglob("*.refused"))) == 1


def test_uploader_keeps_attempt_when_token_is_rejected(create_uploader, fake_server, spool):
    fake_server.failure = 401
    with create_uploader() as uploader, pytest.raises(RequestRejectedError, match="Not this one"):
        uploader.upload_attempt(build_sample_attempt(), PASSWORD)

    assert len(spool.list_pending()) == 1


def test_storage_separates_spools_by_server(spool, data_directory, fake_server):
    spool.add(build_sample_attempt(), PASSWORD)

    assert (
        AgentStorage(data_directory, fake_server.url + "/other").open_login_spool().list_pending()
        == []
    )


def test_delete_spooled_attempts_keeps_other_users(data_directory, fake_server, spool):
    storage = AgentStorage(data_directory, fake_server.url)
    spool.add(build_sample_attempt() | {"user": "JSmith "}, PASSWORD)
    spool.quarantine_file(spool.add(build_sample_attempt() | {"user": "CORP\\jö"}, PASSWORD).path)
    spool.add(build_sample_attempt(), PASSWORD).path.write_text(
        '{"attempt": {"user": "jsmith", "ke'
    )
    storage.open_enrolment_spool("JSmith").add(build_sample_attempt(), PASSWORD)
    others = [
        spool.add(build_sample_attempt() | {"user": "jsmithson"}, PASSWORD).path,
        storage.open_enrolment_spool("jsmithson").add(build_sample_attempt(), PASSWORD).path,
    ]

    delete_spooled_attempts(data_directory, ["jsmith", "corp\\JÖ"])
    delete_spooled_attempts(data_directory / "no agent ran here", ["jsmith"])

    assert {path for path in data_directory.rglob("*") if path.is_file()} == set(others)
    assert len(list(data_directory.rglob("enrolment-*"))) == 1


def test_send_heartbeats_repeats_until_exit(fake_server):
    with send_heartbeats(
        AgentClient(fake_server.url, TOKEN), "device", lambda: False, interval_s=0.02
    ):
        wait_until(lambda: len(fake_server.heartbeats) >= 3)
    wait_until(lambda: fake_server.heartbeats[-1]["next_within_s"] is None)

    assert fake_server.heartbeats[0]["next_within_s"] > 0.02


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://keyatlas.invalid", "unencrypted"),
        ("http://127.0.0.1.keyatlas.invalid", "unencrypted"),
        ("keyatlas.invalid:8501", "must be an address"),
        ("https://keyatlas.invalid/enrol#token", "no token in it"),
    ],
)
def test_client_rejects_unsafe_address(address, message):
    with pytest.raises(AgentError, match=message):
        AgentClient(address, TOKEN)


def test_client_ignores_proxy_for_plain_http(fake_server, monkeypatch):
    monkeypatch.setenv("http_proxy", fake_server.url)  # which would misread a proxy's request line
    monkeypatch.setenv("no_proxy", "")

    assert AgentClient(fake_server.url, TOKEN).fetch_password() == PASSWORD


def test_open_keyboard_names_extra_without_pynput(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynput", None)

    with pytest.raises(KeyboardUnavailableError, match=r"\[agent\]"):
        open_keyboard()
