import asyncio
from types import SimpleNamespace

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from keyatlas.core.permissions import Actor, Role
from keyatlas.core.settings import Settings
from keyatlas.server import overload
from tests.support.event_loop import run_coroutine


@pytest.fixture(autouse=True)
def patch_server_context(monkeypatch):
    settings = Settings().model_copy(update={"requests_per_second": 10**6})
    context = SimpleNamespace(config=SimpleNamespace(settings=settings))
    monkeypatch.setattr(overload, "get_server_context", lambda: SimpleNamespace(context=context))


async def get_statuses_under_load(actor_ids, path, send_body):
    """Hold one request open for each of `actor_ids`, and return the status of one more request
    by the first actor, by a different actor, and by the first after the held requests ended.
    """
    release = asyncio.Event()

    async def application(scope, receive, send):
        if await Request(scope, receive).body():
            await release.wait()
        await Response()(scope, receive, send)

    guard = overload.OverloadGuard(application)

    async def authenticate(scope, receive, send):
        actor = Actor(Request(scope).headers["actor"], Role.AGENT)
        await guard({**scope, "actor": actor}, receive, send)

    async def stream_body():
        if not send_body:
            await release.wait()
        yield b"body"

    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(authenticate), base_url="http://test"
    ) as client:

        async def post(actor_id, content=b""):
            return (
                await client.post(path, headers={"actor": actor_id}, content=content)
            ).status_code

        held = [asyncio.create_task(post(each, stream_body())) for each in actor_ids]
        await asyncio.sleep(0)
        statuses = [await post(actor_ids[0]), await post("other")]
        release.set()
        await asyncio.gather(*held)
        return [*statuses, await post(actor_ids[0])]


@pytest.mark.parametrize("send_body", [False, True])
@pytest.mark.parametrize("path", ["/api/v1/enrolment", "/api/v1/attempts"])
def test_one_credential_cannot_take_all_slots(path, send_body):
    assert run_coroutine(get_statuses_under_load(["link"] * 600, path, send_body)) == [
        429,
        200,
        200,
    ]


@pytest.mark.parametrize(("send_body", "expected"), [(False, 200), (True, 503)])
def test_request_takes_shared_slot_only_after_its_body_arrives(send_body, expected):
    actor_ids = [f"link-{index}" for index in range(overload.MAX_OTHER_REQUESTS)]

    statuses = run_coroutine(get_statuses_under_load(actor_ids, "/api/v1/enrolment", send_body))

    assert statuses == [expected, expected, 200]
