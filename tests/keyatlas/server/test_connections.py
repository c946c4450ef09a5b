"""Each test starts its own Uvicorn server on loopback, with a small application."""

import asyncio
import resource
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import pytest
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse

from keyatlas.core.listen_config import ListenConfig
from keyatlas.server import connections, run, windows_loop
from tests.support.deployment import TIMEOUT_S, wait_until
from tests.support.event_loop import run_coroutine
from tests.support.tls import create_certificate

CONNECTION_LIMIT = 8
SHORT_TIMEOUT_S = 0.3
POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\n"
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"


async def echo_scheme(scope, receive, send):
    if scope["type"] == "http":
        with suppress(ClientDisconnect):
            await Request(scope, receive).body()
        if scope["path"] == "/slow":
            await asyncio.sleep(3 * SHORT_TIMEOUT_S)
        await PlainTextResponse(scope["scheme"])(scope, receive, send)


@contextmanager
def start_server(listening):
    server = uvicorn.Server(run.create_config(echo_scheme, listening))
    with listening.bind() as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield listener.getsockname()
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_S", SHORT_TIMEOUT_S)


@pytest.fixture(params=["http", "https"])
def endpoint(request, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "reserve_file_descriptors", lambda: CONNECTION_LIMIT)
    cert, key = create_certificate(tmp_path) if request.param == "https" else (None, None)
    context = ssl.create_default_context(cafile=cert) if cert else None
    with (
        start_server(ListenConfig(port=0, tls_cert=cert, tls_key=key)) as address,
        ExitStack() as stack,
    ):

        def connect(handshake=True):
            client = socket.create_connection(address, TIMEOUT_S)
            if context and handshake:
                client = context.wrap_socket(client, server_hostname=address[0])
            return stack.enter_context(client)

        def get(path="/"):
            url = f"{request.param}://{address[0]}:{address[1]}{path}"
            return httpx.get(url, verify=context or False, trust_env=False, timeout=TIMEOUT_S)

        yield SimpleNamespace(scheme=request.param, connect=connect, get=get)


def read_until_closed(client):
    """Return what the server sent. Raise `TimeoutError` if it keeps the connection open."""
    received = b""
    with suppress(ConnectionError):
        while chunk := client.recv(4096):
            received += chunk
    return received


@pytest.mark.usefixtures("short_timeout")
def test_silent_connection_is_closed(endpoint):
    assert read_until_closed(endpoint.connect(handshake=False)) == b""


@pytest.mark.usefixtures("short_timeout")
@pytest.mark.parametrize("sent", [GET[:20], POST + b"x", GET + GET[:20]])
def test_incomplete_request_is_closed_and_logged(endpoint, sent, caplog):
    client = endpoint.connect()
    client.sendall(sent)

    assert read_until_closed(client).count(b"200 OK") == sent.count(GET)
    assert "timeout" in caplog.text


@pytest.mark.usefixtures("short_timeout")
def test_blank_line_does_not_keep_connection_open(endpoint):
    client = endpoint.connect()
    client.sendall(GET)
    assert b"200 OK" in client.recv(4096)

    client.sendall(b"\r\n")

    assert b"HTTP" not in read_until_closed(client)


@pytest.mark.usefixtures("short_timeout")
def test_slow_response_is_not_timed_out(endpoint):
    assert endpoint.get("/slow").text == endpoint.scheme


def test_request_succeeds_beside_more_idle_connections_than_limit(endpoint, caplog):
    idle = [endpoint.connect(handshake=False) for _ in range(3 * CONNECTION_LIMIT)]

    assert endpoint.get().text == endpoint.scheme
    assert read_until_closed(idle[0]) == b""
    assert caplog.text.count(f"limit of {CONNECTION_LIMIT} connections") == 1


def test_limiter_never_evicts_connection_being_answered():
    limiter = connections.ConnectionLimiter(1)
    busy, new = Mock(is_waiting_for_client=False), Mock(is_waiting_for_client=True)

    limiter.add(busy)
    limiter.add(new)

    assert (busy.abort.call_count, new.abort.call_count) == (0, 1)


@pytest.mark.parametrize(("hard_limit", "expected"), [(1024, 512), (524_288, 4096)])
def test_connection_limit_fits_descriptor_limit(monkeypatch, hard_limit, expected):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, hard_limit))
    monkeypatch.setattr(resource, "setrlimit", set_limit := Mock())

    assert connections.reserve_file_descriptors() == expected
    set_limit.assert_called_once_with(resource.RLIMIT_NOFILE, (2 * expected, hard_limit))


def test_windows_loop_accepts_after_accept_error(monkeypatch):
    outcomes = [
        OSError(64, "The specified network name is no longer available"),
        ("client", "peer"),
    ]

    class FakeProactor:
        async def accept(self, listener):
            if isinstance(outcome := outcomes.pop(0), OSError):
                raise outcome
            return outcome

    monkeypatch.setattr(asyncio, "IocpProactor", FakeProactor, raising=False)
    monkeypatch.setattr(asyncio, "ProactorEventLoop", lambda proactor: proactor, raising=False)
    for module in (run, windows_loop):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(run, "reserve_file_descriptors", lambda: CONNECTION_LIMIT)
    proactor = run.create_config(echo_scheme, ListenConfig()).get_loop_factory()()

    async def accept():
        return await proactor.accept(Mock(fileno=lambda: 3))

    assert run_coroutine(accept()) == ("client", "peer")
