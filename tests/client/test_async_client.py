import asyncio
import inspect

import pytest

from oktivo.client import AsyncOktivo, Oktivo, OktivoError
from tests.support.endpoint import Answer, Endpoint
from tests.support.model import call


def test_every_method_has_an_async_twin():
    names = {name for name in dir(Oktivo) if not name.startswith("_")} - {"close", "stream"}
    assert {"invoke", "run", "request"} <= names
    assert [n for n in names if not inspect.iscoroutinefunction(getattr(AsyncOktivo, n))] == []


def test_the_async_client_chats_streams_and_runs_both_kinds_of_function(client, agent, model):
    async def double(number: int) -> int:
        return number * 2

    def fail() -> None:
        raise ValueError("No stock")

    async def use():
        async with AsyncOktivo() as oktivo:
            assert [each["agentId"] for each in await oktivo.list_agents()] == [agent]
            with pytest.raises(OktivoError, match="Agent not found"):
                await anext(oktivo.stream("nobody", "Hi"))
            events = [event async for event in oktivo.stream(agent, "Hi")]
            assert "".join(e["text"] for e in events if e["type"] == "text") == "Hello."
            return await oktivo.run(agent, "Go", [double, fail])

    model.will("Hello.", call("double", {"number": 21}), call("fail"), "Over.")
    assert asyncio.run(use()).text == "Over."
    doubled, failed = (m["content"] for m in model.last["messages"] if m["role"] == "tool")
    assert "42" in doubled
    assert "No stock" in failed
    with pytest.raises(TypeError, match="needs AsyncOktivo"):
        client.run(agent, "Go", [double])


@pytest.fixture
def flaky_proxy(api):
    """It loses the answer to its first request, after the server has acted on it."""

    def forward(request):
        reply = api.post(request.target.removeprefix("/api/v1"), json=request.json())
        return Answer(reply.json(), status=reply.status_code, drop=len(proxy.requests) == 1)

    with Endpoint() as proxy:
        proxy.handler = forward
        yield proxy


def test_a_call_whose_connection_broke_is_resent_and_runs_once(api, agent, endpoint, flaky_proxy):
    async def book_twice():
        async with AsyncOktivo(flaky_proxy.url, "key") as oktivo:
            return [await oktivo.invoke(agent, "book") for _ in range(2)]

    api.add_tool(endpoint.url, agent)
    resent, second = asyncio.run(book_twice())
    assert (resent.success, resent.repeated, second.repeated) == (True, True, False)
    assert len(endpoint.requests) == 2
    assert [request.connection for request in flaky_proxy.requests] == [1, 2, 2]


def test_a_resend_of_an_agreed_booking_is_not_read_back_again(api, agent, endpoint, flaky_proxy):
    api.add_tool(endpoint.url, agent, readBack="Shall I book it?")
    assert api.invoke(agent, conversationId="c", turn=1)["outcome"] == "held"
    with Oktivo(flaky_proxy.url, "key") as client:
        resent = client.invoke(agent, "book", {}, conversation_id="c", turn=2, caller_said="Yes")
    assert (resent.success, resent.repeated, len(endpoint.requests)) == (True, True, 1)


def test_only_what_is_safe_to_repeat_is_resent(endpoint):
    endpoint.reply(drop=True)
    with Oktivo(endpoint.url, "key") as client:
        with pytest.raises(OktivoError, match="No answer"):
            client.create_agent("Desk")
        assert len(endpoint.requests) == 1

        endpoint.handler = lambda _: Answer(status=401, drop=len(endpoint.requests) == 2)
        with pytest.raises(OktivoError) as refused:
            client.invoke("agent", "book", call_id="c1")
    assert (refused.value.status, refused.value.may_have_run) == (401, True)
    assert [request.json()["callId"] for request in endpoint.requests[1:]] == ["c1", "c1"]
