"""Retries, the breaker, and the limit on a conversation's calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.endpoint import Answer
from tests.support.tenants import data, schema


@pytest.mark.parametrize(
    ("effect", "status", "sent"),
    [
        ("read", 503, 3),
        ("read", 408, 3),
        ("read", 404, 1),
        ("idempotent_write", 500, 3),
        ("write", 429, 3),
        ("write", 503, 1),
    ],
)
def test_retries_follow_the_effect(api, agent, endpoint, effect, status, sent):
    api.add_tool(endpoint.url, agent, effect=effect, retryOnFailure=True)
    endpoint.reply(status=status)
    result = api.invoke(agent)
    assert (result["attempts"], len(endpoint.requests)) == (sent, sent)
    assert result["outcome"] == ("unknown" if status == 500 else "failed")
    assert [attempt["status"] for attempt in api.log(result)["attempts"]] == [status] * sent
    keys = {request.headers["Idempotency-Key"] for request in endpoint.requests}
    assert keys == {None if effect == "read" else result["logId"]}


def test_nothing_is_retried_by_default(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, method="GET")
    endpoint.reply(status=503)
    assert api.invoke(agent)["attempts"] == 1


def test_a_wait_past_the_deadline_is_not_waited_for(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, method="GET", retryOnFailure=True)
    endpoint.reply(status=429, headers={"Retry-After": "60"})
    assert api.invoke(agent)["result"]["detail"].startswith("HTTP 429 (attempt 1/3)")


@pytest.mark.parametrize(("last", "outcome"), [(400, "unknown"), (200, "succeeded")])
def test_only_a_success_clears_an_attempt_that_may_have_landed(api, agent, endpoint, last, outcome):
    api.add_tool(endpoint.url, agent, effect="idempotent_write", retryOnFailure=True)
    endpoint.handler = lambda _: Answer(status=504 if len(endpoint.requests) == 1 else last)
    assert api.invoke(agent)["outcome"] == outcome


@pytest.mark.parametrize("cure", ["edit", "test"])
def test_the_breaker_opens_after_five_failures_until_an_edit_or_a_test(api, agent, endpoint, cure):
    route = f"/shared-tools/{api.add_tool(endpoint.url, agent)['toolId']}"
    api.invoke(agent, conversationId="earlier")
    endpoint.reply(status=503)
    errors = [api.invoke(agent)["error"] for _ in range(6)]
    assert errors == ["http_status_error"] * 5 + ["circuit_open"]
    assert api.invoke(agent, conversationId="earlier")["success"]

    endpoint.reply()
    api.add_agent()
    assert api.invoke(agent)["error"] == "circuit_open"
    if cure == "edit":
        data(api.patch(route, json={"path": "/v2"}))
    else:
        assert api.post(f"{route}/test", json={}).json()["success"]
    assert api.invoke(agent)["success"]


def test_an_open_breaker_lets_one_probe_through_every_ten_seconds(
    api, agent, tenant, endpoint, clock
):
    neighbour = api.add_agent(customerUID=tenant.add_customer().id)
    api.add_tool(endpoint.url, agent, neighbour, method="GET")
    endpoint.reply(status=503)

    def errors(count):
        return [api.invoke(agent)["error"] for _ in range(count)]

    assert errors(6)[-1] == "circuit_open"
    assert api.invoke(neighbour)["error"] == "http_status_error"
    clock.advance(10)
    assert errors(2) == ["http_status_error", "circuit_open"]
    endpoint.reply()
    clock.advance(10)
    assert errors(2) == [None, None]


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_conversations_limit_holds_across_processes(api, second_api, agent, endpoint, effect):
    limit = {"maxCallsPerConversation": 3, "parameterSchema": schema(n="integer")}
    api.add_tool(endpoint.url, agent, effect=effect, **limit)
    api.invoke(agent, {"n": "bad"}, conversationId="c")

    def call(n):
        return (api, second_api)[n % 2].invoke(agent, {"n": n}, conversationId="c")["error"]

    with ThreadPoolExecutor(10) as pool:
        errors = list(pool.map(call, range(10)))
    assert (errors.count(None), errors.count("call_limit_reached")) == (3, 7)
    assert len(endpoint.requests) == 3
    assert api.invoke(agent, conversationId="another")["success"]
